//! A loopback HTTP server that answers each request on its own thread.

use std::sync::Arc;

pub use tiny_http::{Header, Request, Response};

pub struct Server {
    inner: Arc<tiny_http::Server>,
    pub port: u16,
}

impl Server {
    pub fn start(handler: impl Fn(Request) + Send + Sync + 'static) -> Self {
        let inner = Arc::new(tiny_http::Server::http("127.0.0.1:0").unwrap());
        let port = inner.server_addr().to_ip().unwrap().port();
        let (server, handler) = (inner.clone(), Arc::new(handler));
        std::thread::spawn(move || {
            for request in server.incoming_requests() {
                let handler = handler.clone();
                std::thread::spawn(move || handler(request));
            }
        });
        Self { inner, port }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.inner.unblock();
    }
}

pub fn reply(request: Request, status: u16, body: impl Into<Vec<u8>>) {
    let _ = request.respond(Response::from_data(body).with_status_code(status).with_chunked_threshold(usize::MAX));
}

pub fn header(request: &Request, name: &'static str) -> Option<String> {
    request.headers().iter().find(|header| header.field.equiv(name)).map(|header| header.value.to_string())
}
