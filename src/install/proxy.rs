//! The proxy variables, as curl reads them. The HTTP library would use any one of them for every
//! scheme, and would not take a `NO_PROXY` domain to cover its subdomains.

use std::net::IpAddr;

use anyhow::{Result, anyhow};
use ureq::Proxy;

use crate::env::Env;

pub fn for_host(env: &Env, scheme: &str, host: &str) -> Result<Option<Proxy>> {
    let variable = |name: String| [name.clone(), name.to_uppercase()].into_iter().find(|name| env.get(name).is_some());
    let value = |name: &str| env.text(name).unwrap_or_default().trim();
    let exceptions = variable("no_proxy".into()).map_or("", |name| value(&name));
    if exceptions.split([',', ' ']).any(|exception| covers(exception, host)) {
        return Ok(None);
    }
    let name = variable(format!("{scheme}_proxy")).or_else(|| variable("all_proxy".into()));
    // The value may hold a password, so it is never quoted.
    let parse = |name: String| Proxy::new(value(&name)).map_err(|_| anyhow!("{name} is not a proxy URL; correct it"));
    name.map(parse).transpose()
}

fn covers(exception: &str, host: &str) -> bool {
    let host = host.trim_matches(['[', ']']).to_ascii_lowercase();
    if let Some((network, bits)) = exception.split_once('/') {
        return match (network.parse(), host.parse(), bits.parse::<u32>()) {
            (Ok(IpAddr::V4(a)), Ok(IpAddr::V4(b)), Ok(bits)) => (a.to_bits() ^ b.to_bits()).leading_zeros() >= bits,
            (Ok(IpAddr::V6(a)), Ok(IpAddr::V6(b)), Ok(bits)) => (a.to_bits() ^ b.to_bits()).leading_zeros() >= bits,
            _ => false,
        };
    }
    let domain = exception.trim_start_matches(['*', '.']).to_ascii_lowercase();
    exception == "*" || (!domain.is_empty() && (host == domain || host.ends_with(&format!(".{domain}"))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_scheme_has_its_proxy_and_exceptions_cover_subdomains_and_networks() {
        let env = Env::new("/", &[("HTTPS_PROXY", "http://proxy:3128"), ("no_proxy", "corp.test, 10.0.0.0/8")]);
        for (scheme, host, is_proxied) in [
            ("https", "mirror.test", true),
            ("http", "mirror.test", false),
            ("https", "mirror.corp.test", false),
            ("https", "notcorp.test", true),
            ("https", "10.1.2.3", false),
            ("https", "11.1.2.3", true),
        ] {
            assert_eq!(for_host(&env, scheme, host).unwrap().is_some(), is_proxied, "{scheme}://{host}");
        }
    }
}
