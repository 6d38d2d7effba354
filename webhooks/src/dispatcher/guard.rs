//! Where webhooks may go.
//!
//! Anyone with a key can choose a URL, so without a guard the ledger would make requests inside its
//! own network for them. A name can change its address after it was checked, so the check that
//! counts is the one on the address being connected to; the one at creation is a courtesy.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    sync::Arc,
    time::Duration,
};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use url::{Host, Url};

/// The longest URL that a watch may have.
const URL_BYTES_MAX: usize = 2048;
const CREATION_LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

const fn v4(a: u8, b: u8, c: u8, prefix: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::new(a, b, c, 0), prefix)
}

const fn v6(a: u16, b: u16, prefix: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(a, b, 0, 0, 0, 0, 0, 0), prefix)
}

const NOT_PUBLIC_V4: [Ipv4Net; 14] = [
    v4(0, 0, 0, 8),       // this network
    v4(10, 0, 0, 8),      // private
    v4(100, 64, 0, 10),   // carrier-grade NAT
    v4(127, 0, 0, 8),     // loopback
    v4(169, 254, 0, 16),  // link-local
    v4(172, 16, 0, 12),   // private
    v4(192, 0, 0, 24),    // protocol assignments
    v4(192, 0, 2, 24),    // documentation
    v4(192, 88, 99, 24),  // 6to4 relays
    v4(192, 168, 0, 16),  // private
    v4(198, 18, 0, 15),   // benchmarking
    v4(198, 51, 100, 24), // documentation
    v4(203, 0, 113, 24),  // documentation
    v4(224, 0, 0, 3),     // multicast, reserved and broadcast
];

/// Loopback, link-local, unique-local, multicast and the unassigned rest are all outside this.
const GLOBAL_UNICAST: Ipv6Net = v6(0x2000, 0, 3);
const NOT_PUBLIC_V6: [Ipv6Net; 4] = [
    v6(0x2001, 0, 23),     // protocol assignments, Teredo among them
    v6(0x2001, 0xdb8, 32), // documentation
    v6(0x2002, 0, 16),     // 6to4, which tunnels to any IPv4 address
    v6(0x3fff, 0, 20),     // documentation
];
/// How a network with only IPv6 reaches the IPv4 address in the last 32 bits.
const NAT64: Ipv6Net = v6(0x64, 0xff9b, 96);

/// Why a URL cannot be a watch's destination. Each reads on from "The url".
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Forbidden {
    #[error("is not a URL such as https://example.com/webhooks ({0})")]
    Malformed(url::ParseError),
    #[error("is longer than {URL_BYTES_MAX} bytes")]
    TooLong,
    #[error("must start with https:// or http://")]
    Scheme,
    #[error("must not hold a user name or password: verify the signature instead")]
    Credentials,
    #[error("must use https")]
    NotHttps,
    /// It does not say which address: that would map the private network for the caller.
    #[error("does not lead to a public address")]
    NotPublic,
}

/// Lets through public addresses, and the ranges that it is told to exempt.
#[derive(Debug, Clone)]
pub struct Guard {
    https_only: bool,
    exempt: Arc<[IpNet]>,
}

impl Guard {
    /// Addresses in `exempt` need be neither public nor reached over https.
    pub fn new(https_only: bool, exempt: impl IntoIterator<Item = IpNet>) -> Self {
        Self { https_only, exempt: exempt.into_iter().collect() }
    }

    /// Checks a new watch's URL, and where its name leads today. A name that does not resolve yet
    /// passes, since a receiver may be set up after its watch.
    pub async fn admit(&self, text: &str) -> Result<Url, Forbidden> {
        let url = Url::parse(text).map_err(Forbidden::Malformed)?;
        self.check_url(&url)?;
        if let Some(name) = url.domain() {
            let https = url.scheme() == "https";
            match tokio::time::timeout(CREATION_LOOKUP_TIMEOUT, look_up(name)).await {
                Ok(Ok(addresses)) => drop(self.keep_allowed(addresses, https)?),
                _ if self.https_only && !https => return Err(Forbidden::NotHttps),
                _ => {}
            }
        }
        Ok(url)
    }

    /// All that can be told without looking a name up.
    pub(super) fn check_url(&self, url: &Url) -> Result<(), Forbidden> {
        let https = match url.scheme() {
            "https" => true,
            "http" => false,
            _ => return Err(Forbidden::Scheme),
        };
        if url.as_str().len() > URL_BYTES_MAX {
            return Err(Forbidden::TooLong);
        }
        if !url.username().is_empty() || url.password().is_some() {
            return Err(Forbidden::Credentials);
        }
        match url.host() {
            Some(Host::Ipv4(address)) => self.check_address(address.into(), https),
            Some(Host::Ipv6(address)) => self.check_address(address.into(), https),
            _ if self.https_only && !https && self.exempt.is_empty() => Err(Forbidden::NotHttps),
            _ => Ok(()),
        }
    }

    /// Those of a name's addresses that may be connected to, or why none may.
    pub(super) fn keep_allowed(
        &self,
        mut addresses: Vec<IpAddr>,
        https: bool,
    ) -> Result<Vec<IpAddr>, Forbidden> {
        let refusal =
            addresses.iter().find_map(|&address| self.check_address(address, https).err());
        addresses.retain(|&address| self.check_address(address, https).is_ok());
        refusal.filter(|_| addresses.is_empty()).map_or(Ok(addresses), Err)
    }

    fn check_address(&self, address: IpAddr, https: bool) -> Result<(), Forbidden> {
        let address = address.to_canonical();
        if self.exempt.iter().any(|range| range.contains(&address)) {
            Ok(())
        } else if !is_public(address) {
            Err(Forbidden::NotPublic)
        } else if self.https_only && !https {
            Err(Forbidden::NotHttps)
        } else {
            Ok(())
        }
    }
}

fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => !NOT_PUBLIC_V4.iter().any(|range| range.contains(&address)),
        IpAddr::V6(address) if NAT64.contains(&address) => {
            is_public(Ipv4Addr::from_bits(address.to_bits() as u32).into())
        }
        IpAddr::V6(address) => {
            GLOBAL_UNICAST.contains(&address)
                && !NOT_PUBLIC_V6.iter().any(|range| range.contains(&address))
        }
    }
}

/// A name's addresses. `localhost` and the names under it are loopback by definition (RFC 6761).
pub(super) async fn look_up(name: &str) -> io::Result<Vec<IpAddr>> {
    if name.trim_end_matches('.').rsplit('.').next() == Some("localhost") {
        return Ok(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]);
    }
    Ok(tokio::net::lookup_host((name, 0)).await?.map(|socket| socket.ip()).collect())
}

/// These call only the pure checks: nothing here is looked up or connected to.
#[cfg(test)]
mod tests {
    use super::*;

    fn check(guard: &Guard, url: &str) -> Result<(), Forbidden> {
        guard.check_url(&url.parse().unwrap())
    }

    #[test]
    fn no_spelling_of_an_address_that_is_not_public_passes() {
        let hosts = "0.0.0.0 0.255.255.255 10.0.0.1 100.64.0.0 100.127.255.255 127.0.0.1 \
            169.254.0.1 172.16.0.0 172.31.255.255 192.0.0.8 192.0.2.1 192.88.99.1 192.168.1.1 \
            198.18.0.0 198.19.255.255 198.51.100.1 203.0.113.1 224.0.0.1 240.0.0.1 255.255.255.255 \
            2130706433 0x7f.1 0177.0.0.1 127.1 127.0.0.1. ①②⑦.0.0.1 %31%30.0.0.1 \
            [::] [::1] [::10.0.0.1] [::ffff:10.0.0.1] [::ffff:0:10.0.0.1] [64:ff9b::10.0.0.1] \
            [64:ff9b:1::1] [100::1] [2001::1] [2001:1ff::1] [2001:db8::1] [2002:a00:1::] [3fff::1] \
            [5f00::1] [fc00::1] [fdff::1] [fe80::1] [fec0::1] [ff02::1]";
        for host in hosts.split(' ') {
            let verdict = check(&Guard::new(false, []), &format!("https://{host}/"));
            assert_eq!(verdict, Err(Forbidden::NotPublic), "{host}");
        }
    }

    #[test]
    fn the_public_neighbours_of_those_ranges_pass() {
        let addresses = "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 \
            172.32.0.0 198.20.0.0 223.255.255.255 ::ffff:11.0.0.0 64:ff9b::11.0.0.0 2001:200:: 2003::";
        for address in addresses.split(' ') {
            let verdict = Guard::new(true, []).check_address(address.parse().unwrap(), true);
            assert_eq!(verdict, Ok(()), "{address}");
        }
    }

    #[test]
    fn a_url_is_refused_by_its_cause() {
        let live = Guard::new(true, []);
        let long = format!("https://shop.example/{}", "a".repeat(URL_BYTES_MAX));
        for (url, cause) in [
            ("ftp://shop.example/", Forbidden::Scheme),
            ("http://shop.example/", Forbidden::NotHttps),
            ("http://11.0.0.0/", Forbidden::NotHttps),
            ("https://me:pw@shop.example/", Forbidden::Credentials),
            (&long, Forbidden::TooLong),
        ] {
            assert_eq!(check(&live, url), Err(cause), "{url}");
        }
        assert_eq!(check(&Guard::new(false, []), "http://shop.example/"), Ok(()));
    }

    #[test]
    fn an_exempt_range_escapes_both_rules_and_nothing_else_does() {
        let guard = Guard::new(true, ["10.1.0.0/16".parse().unwrap()]);
        assert_eq!(check(&guard, "http://10.1.2.3/"), Ok(()));
        assert_eq!(check(&guard, "http://[::ffff:10.1.2.3]/"), Ok(()));
        assert_eq!(check(&guard, "https://10.2.0.0/"), Err(Forbidden::NotPublic));

        let [exempt, private, public]: [IpAddr; 3] =
            ["10.1.2.3", "10.2.0.0", "11.0.0.0"].map(|text| text.parse().unwrap());
        let all = || vec![private, exempt, public];
        assert_eq!(guard.keep_allowed(all(), true), Ok(vec![exempt, public]));
        assert_eq!(guard.keep_allowed(all(), false), Ok(vec![exempt]));
        assert_eq!(guard.keep_allowed(vec![public], false), Err(Forbidden::NotHttps));
    }
}
