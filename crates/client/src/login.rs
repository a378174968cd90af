//! The rules of a login, for both kinds of connection.

use crate::endpoint::Endpoint;
use crate::protocol::marker;

const HASH_WAS_CACHED: u8 = 3;
const PASSWORD_WANTED: u8 = 4;

/// The password itself may only be sent through TLS or a Unix socket.
pub fn may_send_cleartext(endpoint: &Endpoint, uses_tls: bool) -> bool {
    uses_tls || endpoint.socket.is_some()
}

/// A packet with which the server replies to a step of the login.
pub enum LoginReply<'a> {
    Accepted,
    Refused,
    /// The account has another plugin. The packet names it, and holds a new nonce.
    SwitchPlugin,
    /// `caching_sha2_password` knew the hash. The next reply follows without an answer from the client.
    HashWasCached,
    /// `caching_sha2_password` wants the password itself.
    PasswordWanted,
    /// The plugin sends data of its own. For the SHA-2 plugins that is the server's public key.
    PluginData(&'a [u8]),
    Unknown,
}

impl<'a> LoginReply<'a> {
    pub fn parse(packet: &'a [u8]) -> Self {
        match packet {
            [marker::OK, ..] => Self::Accepted,
            [marker::ERROR, ..] => Self::Refused,
            [marker::EOF, ..] => Self::SwitchPlugin,
            [marker::MORE_LOGIN_DATA, HASH_WAS_CACHED] => Self::HashWasCached,
            [marker::MORE_LOGIN_DATA, PASSWORD_WANTED] => Self::PasswordWanted,
            [marker::MORE_LOGIN_DATA, data @ ..] => Self::PluginData(data),
            _ => Self::Unknown,
        }
    }
}
