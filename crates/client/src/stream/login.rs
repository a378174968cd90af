//! The handshake: TLS if it is to be had, and then the password by whichever plugin the account uses.

use std::panic::{AssertUnwindSafe, catch_unwind};

use model::error::{Error, ErrorCode};
use mysql_common::constants::CapabilityFlags as Can;
use mysql_common::io::ParseBuf;
use mysql_common::packets::{AuthPlugin, AuthSwitchRequest, HandshakePacket, HandshakeResponse, SslRequest};
use mysql_common::proto::MySerialize;
use mysql_common::scramble::{create_response_for_ed25519, scramble_native, scramble_sha256};
use rustls::ClientConnection;

use super::errors::{self, garbled};
use super::wire::Wire;
use crate::denial::{PLUGIN_HINT, at_login, cleartext_refused};
use crate::{Cancel, Endpoint, SslMode, tls};

const NATIVE: &[u8] = b"mysql_native_password";
const CACHING_SHA2: &[u8] = b"caching_sha2_password";
const SHA256: &[u8] = b"sha256_password";
const ED25519: &[u8] = b"client_ed25519";
const CLEARTEXT: &[u8] = b"mysql_clear_password";
const UTF8MB4: u8 = 45;
const MAX_PACKET: u32 = 1 << 30;
const NONCE_LENGTH: usize = 20;
const MAX_ROUNDS: usize = 8;
const MAX_KEY_LENGTH: usize = 4096;

pub fn log_in(endpoint: &Endpoint, cancel: &Cancel) -> Result<Wire, Error> {
    let password = endpoint.current_password()?;
    let mut wire = Wire::connect(endpoint, cancel)?;
    let denied = |packet: &[u8]| errors::from_packet(packet, |error| at_login(error, endpoint));
    let greeting = wire.receive()?;
    if greeting.first() == Some(&0xff) {
        return Err(denied(greeting));
    }
    let greeting = guarded(|| ParseBuf(greeting).parse::<HandshakePacket>(()))?.map_err(|_| garbled())?.into_owned();
    let wanted = Can::CLIENT_PROTOCOL_41
        | Can::CLIENT_LONG_PASSWORD
        | Can::CLIENT_SECURE_CONNECTION
        | Can::CLIENT_PLUGIN_AUTH
        | Can::CLIENT_PLUGIN_AUTH_LENENC_CLIENT_DATA;
    let mut agreed = wanted & greeting.capabilities();
    let offered = greeting.capabilities().contains(Can::CLIENT_SSL);
    let uses_tls = match endpoint.ssl_mode {
        SslMode::Disabled => false,
        SslMode::Preferred => offered && endpoint.socket.is_none(),
        _ if offered => true,
        _ => return Err(tls::not_offered()),
    };
    if uses_tls {
        agreed |= Can::CLIENT_SSL;
        let (config, name) = tls::settings(endpoint)?;
        let session = ClientConnection::new(config, name).map_err(tls::failure)?;
        wire.send(&serialized(&SslRequest::new(agreed, MAX_PACKET, UTF8MB4)))?;
        match wire.start_tls(session) {
            // An old server offers only versions and ciphers that rustls has dropped.
            Err(error) if error.code == ErrorCode::Login && endpoint.ssl_mode == SslMode::Preferred => {
                return log_in(&Endpoint { ssl_mode: SslMode::Disabled, ..endpoint.clone() }, cancel);
            }
            result => result?,
        }
    }
    // If the account has another plugin, the server asks again.
    let plugin = if greeting.auth_plugin_name_ref() == Some(CACHING_SHA2) { CACHING_SHA2 } else { NATIVE };
    let private = uses_tls || endpoint.socket.is_some();
    let mut proof = Proof { password: password.as_bytes(), nonce: greeting.nonce(), uses_tls, private };
    wire.send(&serialized(&HandshakeResponse::new(
        Some(proof.first(plugin)?),
        (5, 7, 0),
        Some(endpoint.user.as_bytes()),
        None::<&[u8]>,
        Some(AuthPlugin::from_bytes(plugin)),
        agreed,
        None,
        MAX_PACKET,
    )))?;
    for _ in 0..MAX_ROUNDS {
        let answer = match wire.receive()? {
            [0, ..] => return Ok(wire),
            packet @ [0xff, ..] => return Err(denied(packet)),
            packet @ [0xfe, ..] => {
                let switch: AuthSwitchRequest = guarded(|| ParseBuf(packet).parse(()))?.map_err(|_| garbled())?;
                // The parser would drop a last zero byte, which a nonce for ed25519 may well have.
                proof.nonce = packet.splitn(2, |byte| *byte == 0).nth(1).unwrap_or_default().to_vec();
                proof.first(switch.auth_plugin().as_bytes())?
            }
            // caching_sha2_password knew the hash, or wants the password itself.
            [1, 3] => continue,
            [1, 4] if proof.private => proof.plain(),
            [1, 4] => vec![2],
            [1, key @ ..] if key.len() <= MAX_KEY_LENGTH => proof.encrypted(key)?,
            _ => break,
        };
        wire.send(&answer)?;
    }
    Err(garbled())
}

struct Proof<'a> {
    password: &'a [u8],
    nonce: Vec<u8>,
    uses_tls: bool,
    /// TLS or a Unix socket.
    private: bool,
}

impl Proof<'_> {
    fn first(&self, plugin: &[u8]) -> Result<Vec<u8>, Error> {
        match plugin {
            NATIVE => Ok(scramble_native(self.nonce()?, self.password).map(Vec::from).unwrap_or_default()),
            CACHING_SHA2 => Ok(scramble_sha256(self.nonce()?, self.password).map(Vec::from).unwrap_or_default()),
            SHA256 if self.uses_tls || self.password.is_empty() => Ok(self.plain()),
            // Asks for the server's public key.
            SHA256 => Ok(vec![1]),
            ED25519 => Ok(create_response_for_ed25519(self.password, &self.nonce).to_vec()),
            CLEARTEXT if self.private => Ok(self.plain()),
            CLEARTEXT => Err(cleartext_refused()),
            other => Err(errors::login(
                format_args!("The account's plugin, {}, is not supported.", other.escape_ascii()),
                PLUGIN_HINT,
            )),
        }
    }

    fn nonce(&self) -> Result<&[u8], Error> {
        self.nonce.get(..NONCE_LENGTH).ok_or_else(garbled)
    }

    fn plain(&self) -> Vec<u8> {
        [self.password, &[0]].concat()
    }

    fn encrypted(&self, key: &[u8]) -> Result<Vec<u8>, Error> {
        let masked: Vec<u8> = self.plain().iter().zip(self.nonce()?.iter().cycle()).map(|(a, b)| a ^ b).collect();
        guarded(|| mysql_common::crypto::encrypt(&masked, key))
            .map_err(|_| errors::login("The password cannot be encrypted with MySQL's public key.", "Use TLS."))
    }
}

/// mysql_common panics on some malformed input.
fn guarded<T>(call: impl FnOnce() -> T) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(call)).map_err(|_| garbled())
}

pub fn serialized(packet: &impl MySerialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    packet.serialize(&mut bytes);
    bytes
}
