//! The Secret Service, which GNOME Keyring, KWallet and KeePassXC provide on the session bus.

use std::collections::HashMap;

use secret_service::blocking::SecretService;
use secret_service::{EncryptionType, Error};

use super::{LABEL, SERVICE, Unavailable};
use crate::ui;

pub struct Keychain(SecretService<'static>);

impl Keychain {
    pub fn open(address: &str) -> Result<Self, Unavailable> {
        // Other kinds of address start a bus, or lead to another machine.
        let mut sockets = address.split(';').filter(|address| address.starts_with("unix:"));
        let bus = sockets.find_map(|socket| zbus::block_on(bus_with_service(socket))).ok_or(Unavailable::Absent)?;
        // Whoever can listen on the session bus can also ask it for the secret, so encrypting it there gains nothing.
        Ok(Self(SecretService::connect_with_existing(EncryptionType::Plain, bus)?))
    }

    pub fn holds(&self, public_key: &str) -> Result<bool, Unavailable> {
        let found = self.0.search_items(attributes(public_key))?;
        match (found.unlocked.is_empty(), found.locked.is_empty()) {
            (false, _) => Ok(true),
            (true, false) => Err(Unavailable::Locked),
            (true, true) => self.ensure_searchable().map(|()| false),
        }
    }

    pub fn secrets(&self, _known: &[String]) -> Result<Vec<String>, Unavailable> {
        let found = self.0.search_items(HashMap::from([("service", SERVICE)]))?;
        match (found.unlocked.is_empty(), found.locked.is_empty()) {
            (false, _) => {}
            (true, false) => return Err(Unavailable::Locked),
            (true, true) => self.ensure_searchable()?,
        }
        found.unlocked.iter().map(|item| Ok(String::from_utf8_lossy(&item.get_secret()?).into_owned())).collect()
    }

    pub fn store(&self, public_key: &str, secret: &str) -> Result<(), Unavailable> {
        // Never the `session` collection, which is lost at logout.
        let collection = self.0.get_default_collection()?;
        // Adding an item to a locked collection would open a dialog.
        collection.ensure_unlocked()?;
        collection.create_item(LABEL, attributes(public_key), secret.as_bytes(), true, "text/plain")?;
        Ok(())
    }

    pub fn unlock(&self) -> Result<(), Unavailable> {
        match self.0.search_items(HashMap::from([("service", SERVICE)]))?.locked.first() {
            Some(item) => Ok(item.unlock()?),
            None => Ok(self.0.get_default_collection()?.unlock()?),
        }
    }

    /// Some services hide the items of a locked collection, so that locked looks like not found.
    fn ensure_searchable(&self) -> Result<(), Unavailable> {
        match self.0.get_default_collection() {
            Ok(collection) => Ok(collection.ensure_unlocked()?),
            Err(Error::NoResult) => self.0.get_all_collections()?.iter().try_for_each(|it| Ok(it.ensure_unlocked()?)),
            Err(error) => Err(error.into()),
        }
    }
}

/// The bus is asked first whether the service runs, because any call to the service would start it.
async fn bus_with_service(socket: &str) -> Option<zbus::Connection> {
    let bus = zbus::connection::Builder::address(socket).build().await.ok()?;
    let (name, path) = (Some("org.freedesktop.DBus"), "/org/freedesktop/DBus");
    let reply = bus.call_method(name, path, name, "NameHasOwner", &"org.freedesktop.secrets").await.ok()?;
    reply.body().deserialize::<bool>().ok()?.then_some(bus)
}

fn attributes(public_key: &str) -> HashMap<&str, &str> {
    HashMap::from([("service", SERVICE), ("account", public_key)])
}

impl From<Error> for Unavailable {
    fn from(error: Error) -> Self {
        match error {
            Error::Locked => Self::Locked,
            Error::Unavailable => Self::Absent,
            other => Self::Failed(ui::inline(&other.to_string()).into_owned()),
        }
    }
}
