//! Which addresses a URL from an API caller may reach.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::LazyLock;

use ipnet::IpNet;

/// The networks that the internet cannot reach, and those that lead into such networks.
static PRIVATE: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    let v4 = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 168.63.129.16/32 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24 \
        192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3";
    let v6 = "::/3 2001::/23 2001:db8::/32 2002::/16 3fff::/20 4000::/2 8000::/1";
    v4.split_whitespace()
        .chain(v6.split_whitespace())
        .flat_map(str::parse)
        .collect()
});

/// The first six segments of an address in `64:ff9b::/96`.
const NAT64_PREFIX: [u16; 6] = [0x64, 0xff9b, 0, 0, 0, 0];

/// Whether `address` is public, or within `allowed`.
pub fn may_reach(address: IpAddr, allowed: &[IpNet]) -> bool {
    let address = match address.to_canonical() {
        // NAT64 carries an IPv4 address in its last bytes.
        IpAddr::V6(v6) if v6.segments()[..6] == NAT64_PREFIX => {
            Ipv4Addr::from_bits(v6.to_bits() as u32).into()
        }
        address => address,
    };
    let within = |networks: &[IpNet]| networks.iter().any(|network| network.contains(&address));
    within(allowed) || !within(&PRIVATE)
}

pub const REFUSAL: &str = "its address is not public; `allow_addresses` in the config can allow it";
