//! The server side of Terraform's `http` backend.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use crate::support::Sandbox;
use crate::support::http::{Server, reply};

pub struct Http {
    pub server: Server,
    shared: Arc<Mutex<Held>>,
}

#[derive(Default)]
pub struct Held {
    pub state: Vec<u8>,
    /// The holder's JSON.
    pub lock: Option<Vec<u8>>,
    /// That of someone who is waiting, and gets the lock the moment it is released.
    pub next_lock: Option<Vec<u8>>,
    pub reads: usize,
    pub lock_requests: usize,
    pub refuses_writes: bool,
    /// After a write, reads get a 404.
    pub hides_what_is_written: bool,
    /// Every request gets a server error.
    pub fails: bool,
    /// Reads get no answer while this is set.
    pub stalls: bool,
    /// The same, but only while the lock is held.
    pub stalls_the_holder: bool,
    /// The same, but only while it is free.
    pub stalls_others: bool,
    /// The same, but only while `state push` holds it.
    pub stalls_a_push: bool,
    /// Another writer's state, which lands just before the lock is granted for this operation.
    pub racer: Option<(&'static str, Vec<u8>)>,
}

impl Http {
    pub fn start(sandbox: &Sandbox) -> Self {
        let shared = Arc::new(Mutex::new(Held::default()));
        let inner = shared.clone();
        let server = Server::start(move |mut request| {
            let mut body = Vec::new();
            let _ = request.as_reader().read_to_end(&mut body);
            // Like any real server, it stores no upload that a kill has cut short.
            if request.body_length().is_some_and(|length| body.len() < length) {
                return reply(request, 400, "the body is incomplete");
            }
            let method = request.method().to_string();
            while method == "GET" && inner.lock().unwrap().is_stalling() {
                std::thread::sleep(Duration::from_millis(20));
            }
            let (status, body) = inner.lock().unwrap().answer(&method, body);
            reply(request, status, body);
        });
        let this = Self { server, shared };
        this.declare(sandbox, "");
        this
    }

    pub fn declare(&self, sandbox: &Sandbox, more: &str) {
        let url = format!("{}/state", self.server.url());
        let addresses = ["address", "lock_address", "unlock_address"].map(|name| format!("{name} = \"{url}\"\n"));
        super::declare(sandbox, "http", &format!("{}retry_max = 0\n{more}", addresses.concat()));
    }

    pub fn held(&self) -> MutexGuard<'_, Held> {
        self.shared.lock().unwrap()
    }

    pub fn state(&self) -> String {
        String::from_utf8_lossy(&self.held().state).into_owned()
    }

    pub fn is_locked(&self) -> bool {
        self.held().lock.is_some()
    }

    pub fn lock_info(&self) -> serde_json::Value {
        serde_json::from_slice(self.held().lock.as_ref().unwrap()).unwrap()
    }

    pub fn lock_as(&self, who: &str) {
        let info = serde_json::json!({
            "ID": "their-id", "Who": who, "Operation": "OperationTypeApply", "Version": "1.15.5",
            "Created": "2024-05-06T07:08:09.5Z", "Path": "", "Info": "",
        });
        self.set_lock(&info);
    }

    pub fn set_lock(&self, info: &serde_json::Value) {
        self.held().lock = Some(info.to_string().into_bytes());
    }
}

impl Held {
    pub fn is_pushing(&self) -> bool {
        self.lock.as_ref().is_some_and(|holder| String::from_utf8_lossy(holder).contains("state-push"))
    }

    fn is_stalling(&self) -> bool {
        self.stalls
            || (self.stalls_a_push && self.is_pushing())
            || if self.lock.is_some() { self.stalls_the_holder } else { self.stalls_others }
    }

    fn answer(&mut self, method: &str, body: Vec<u8>) -> (u16, Vec<u8>) {
        match method {
            _ if self.fails => return (500, Vec::new()),
            "GET" => {
                self.reads += 1;
                return (if self.state.is_empty() { 404 } else { 200 }, self.state.clone());
            }
            "POST" if self.refuses_writes => return (403, Vec::new()),
            "POST" if self.hides_what_is_written => self.state.clear(),
            "POST" => self.state = body,
            "LOCK" => {
                self.lock_requests += 1;
                if let Some(holder) = &self.lock {
                    return (423, holder.clone());
                }
                let racer = self.racer.take_if(|(operation, _)| String::from_utf8_lossy(&body).contains(*operation));
                self.state = racer.map_or(std::mem::take(&mut self.state), |(_, state)| state);
                self.lock = Some(body);
            }
            "UNLOCK" => self.lock = self.next_lock.take(),
            _ => return (405, Vec::new()),
        }
        (200, Vec::new())
    }
}
