//! Azurite behind TLS, as the cloud `azure.test`.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::support::project::Job;
use crate::support::tls::{Tls, accept, certificates, listen, read_head};
use crate::support::{Run, Sandbox, parts};

const HOST: &str = "acct.blob.azure.test";

pub struct Azure {
    _azurite: Job,
    /// Answers as accounts with a hierarchical namespace were reported to: locked, with no lease.
    pub claims_locked: Arc<AtomicBool>,
}

impl Azure {
    pub const KEY: &str = "YXp1cmUtYWNjb3VudC1rZXktZm9yLXRlc3Rz";

    pub fn start(sandbox: &mut Sandbox) -> Self {
        let port = super::free_port();
        let mut azurite = sandbox.command(parts::tool("node"));
        azurite.arg(parts::tool("azurite-blob")).env("AZURITE_ACCOUNTS", format!("acct:{}", Self::KEY));
        azurite.args(["--blobHost", "127.0.0.1", "--blobPort", &port.to_string(), "--inMemoryPersistence"]);
        azurite.args(["--disableTelemetry", "--skipApiVersionCheck", "--silent"]);
        let azurite = sandbox.start(azurite);

        let (authority, tls) = certificates(HOST);
        let authority = sandbox.write(sandbox.root.join("authority.pem"), authority);
        let config = tls.clone();
        let metadata = listen(move |stream| serve_metadata(accept(&config, stream)));
        let claims_locked = Arc::new(AtomicBool::new(false));
        let lies = claims_locked.clone();
        let proxy = listen(move |mut stream| {
            if read_head(&mut stream).starts_with(&format!("CONNECT {HOST}:443 ")) {
                let _ = stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
                let _ = tunnel(accept(&tls, stream), port, &lies);
            } else {
                let _ = stream.write_all(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n");
            }
        });
        for name in ["HTTPS_PROXY", "https_proxy"] {
            sandbox.set(name, format!("http://127.0.0.1:{proxy}"));
        }
        sandbox.set("SSL_CERT_FILE", &authority);
        sandbox.set("REQUESTS_CA_BUNDLE", &authority);
        sandbox.set("AZURE_CORE_COLLECT_TELEMETRY", "false");
        let cloud = "[Test]\nendpoint_resource_manager = https://management.azure.test/\nsuffix_storage_endpoint = azure.test\n";
        sandbox.write(sandbox.home.join(".azure/clouds.config"), cloud);
        sandbox.write(sandbox.home.join(".azure/config"), "[cloud]\nname = Test\n");
        let settings = format!(
            r#"storage_account_name = "acct"
            container_name = "states"
            key = "app.tfstate"
            metadata_host = "127.0.0.1:{metadata}"
            access_key = "{}"
            use_cli = false
            use_msi = false"#,
            Self::KEY
        );
        super::declare(sandbox, "azurerm", &settings);
        super::wait_for_port(port);
        Self::az(sandbox, "storage container create --name states").run().ok();
        Self { _azurite: azurite, claims_locked }
    }

    pub fn az(sandbox: &Sandbox, line: &str) -> Command {
        let mut command = sandbox.command(parts::tool("az"));
        command.args(line.split(' ')).args(["--account-name", "acct"]).env("AZURE_STORAGE_KEY", Self::KEY);
        command
    }
}

fn serve_metadata(mut stream: Tls) {
    read_head(&mut stream);
    let body = r#"{"name": "Test", "resourceManager": "https://management.azure.test/",
        "microsoftGraphResourceId": "https://graph.azure.test/", "suffixes": {"storage": "azure.test"},
        "authentication": {"loginEndpoint": "https://login.azure.test/", "audiences": ["https://management.azure.test/"],
        "tenant": "common", "identityProvider": "AAD"}}"#;
    let length = body.len();
    let _ = write!(
        stream,
        "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}"
    );
    let _ = stream.flush();
}

fn tunnel(mut client: Tls, port: u16, claims_locked: &AtomicBool) -> std::io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", port))?;
    for socket in [&client.sock, &server] {
        socket.set_read_timeout(Some(Duration::from_millis(2)))?;
        socket.set_nodelay(true)?;
    }
    let mut buffer = vec![0; 1 << 16];
    let mut take = |from: &mut dyn Read| match from.read(&mut buffer) {
        Ok(0) => Err(std::io::Error::from(ErrorKind::UnexpectedEof)),
        Ok(count) => Ok(buffer[..count].to_vec()),
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(Vec::new()),
        Err(error) => Err(error),
    };
    loop {
        server.write_all(&take(&mut client)?)?;
        let mut answer = take(&mut server)?;
        if let Some(at) =
            memchr::memmem::find(&answer, b"status: unlocked").filter(|_| claims_locked.load(Ordering::SeqCst))
        {
            answer.splice(at..at + 10, *b"status: ");
        }
        client.write_all(&answer)?;
    }
}
