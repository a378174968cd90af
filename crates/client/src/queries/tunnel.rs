//! Gives mysql_async's connection the same TLS as the log's.
//!
//! mysql_async cannot be handed a TLS configuration, and its own fails on a certificate of version 1, which many
//! servers have. So it connects to a Unix socket in a private folder, and this relays its bytes through TLS:
//!
//! ```text
//! mysql_async ──▶ socket ──▶ tunnel ══ TLS ══▶ MySQL
//! ```
//!
//! The request for TLS takes a place in the login's sequence of packets, so the later ones are renumbered.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use model::error::{Error, Result};
use mysql_common::constants::CapabilityFlags;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpStream, UnixListener};
use tokio_rustls::TlsConnector;

use super::errors;
use crate::endpoint::Endpoint;
use crate::login::LoginReply;
use crate::protocol::{self, FRAME_HEADER_LENGTH, FrameHeader, KEEPALIVE, marker};
use crate::tls;

/// A request for TLS is the start of the login packet, up to the user's name.
const TLS_REQUEST_LENGTH: usize = 32;
const RELAY_BUFFER: usize = 256 << 10;

pub struct Tunnel<'a> {
    endpoint: &'a Endpoint,
    server: TcpStream,
    greeting: LoginPacket,
    listener: UnixListener,
    folder: tempfile::TempDir,
}

struct LoginPacket {
    sequence: u8,
    payload: Vec<u8>,
}

impl<'a> Tunnel<'a> {
    /// Connects to the server. Returns `None` if it offers no TLS, and `sslmode` allows a login without.
    pub async fn open(endpoint: &'a Endpoint) -> Result<Option<Self>> {
        let broken = |error| broken(endpoint, error);
        let mut server = TcpStream::connect((endpoint.host.as_str(), endpoint.port)).await.map_err(broken)?;
        server.set_nodelay(true).map_err(broken)?;
        SockRef::from(&server).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE)).map_err(broken)?;
        let greeting = LoginPacket::read(&mut server).await.map_err(broken)?;
        // An error in place of the greeting is passed on for the driver to read.
        if !greeting.is_error() && !tls::is_used(endpoint, greeting.offers_tls())? {
            return Ok(None);
        }
        let folder = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir().map_err(broken)?;
        let listener = UnixListener::bind(folder.path().join("socket")).map_err(broken)?;
        Ok(Some(Self { endpoint, server, greeting, listener, folder }))
    }

    pub fn socket(&self) -> PathBuf {
        self.folder.path().join("socket")
    }

    /// Relays the login, and then leaves the rest of the session to a task of the current runtime.
    pub async fn run(mut self) -> Result<()> {
        let broken = |error| broken(self.endpoint, error);
        let (config, name) = tls::settings(self.endpoint)?;
        let (mut client, _) = self.listener.accept().await.map_err(broken)?;
        self.greeting.write(&mut client).await.map_err(broken)?;
        if self.greeting.is_error() {
            return Ok(());
        }
        let mut login = LoginPacket::read(&mut client).await.map_err(broken)?;
        login.ask_for_tls();
        let request = login.payload.iter().copied().take(TLS_REQUEST_LENGTH).collect();
        LoginPacket { payload: request, ..login }.write(&mut self.server).await.map_err(broken)?;
        let mut server = TlsConnector::from(config).connect(name, self.server).await.map_err(tls::failure)?;
        relay_login(login, &mut client, &mut server).await.map_err(|error| match error.get_ref() {
            // With TLS 1.3, a server refuses a client's certificate only after the handshake.
            Some(cause) if cause.is::<rustls::Error>() => tls::failure(error),
            _ => broken(error),
        })?;
        tokio::spawn(async move {
            tokio::io::copy_bidirectional_with_sizes(&mut client, &mut server, RELAY_BUFFER, RELAY_BUFFER).await
        });
        Ok(())
    }
}

fn broken(endpoint: &Endpoint, error: io::Error) -> Error {
    errors::unreachable(endpoint, error.to_string())
}

/// The two sides take turns until the server accepts or refuses the login.
async fn relay_login(
    login: LoginPacket,
    client: &mut (impl AsyncRead + AsyncWrite + Unpin),
    server: &mut (impl AsyncRead + AsyncWrite + Unpin),
) -> io::Result<()> {
    login.renumbered(1).write(server).await?;
    loop {
        let answer = LoginPacket::read(server).await?.renumbered(-1);
        answer.write(client).await?;
        match LoginReply::parse(&answer.payload) {
            LoginReply::Accepted | LoginReply::Refused => return Ok(()),
            LoginReply::HashWasCached => {}
            _ => LoginPacket::read(client).await?.renumbered(1).write(server).await?,
        }
    }
}

impl LoginPacket {
    async fn read(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Self> {
        let mut header = [0; FRAME_HEADER_LENGTH];
        from.read_exact(&mut header).await?;
        let FrameHeader { length, sequence } = FrameHeader::parse(header);
        let mut payload = vec![0; length];
        from.read_exact(&mut payload).await?;
        Ok(Self { sequence, payload })
    }

    async fn write(&self, to: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        to.write_all(&protocol::frame(self.sequence, &self.payload)).await?;
        to.flush().await
    }

    fn renumbered(self, step: i8) -> Self {
        Self { sequence: self.sequence.wrapping_add_signed(step), ..self }
    }

    fn is_error(&self) -> bool {
        self.payload.first() == Some(&marker::ERROR)
    }

    /// In a greeting, the server's capabilities follow its version, 4 bytes of connection id, and 9 of nonce.
    fn offers_tls(&self) -> bool {
        let after_version = self.payload.splitn(2, |byte| *byte == 0).nth(1).unwrap_or_default();
        let capabilities = after_version.get(13..).and_then(<[u8]>::first_chunk).map(|low| u16::from_le_bytes(*low));
        capabilities.is_some_and(|low| u32::from(low) & CapabilityFlags::CLIENT_SSL.bits() != 0)
    }

    /// A login packet starts with the client's capabilities.
    fn ask_for_tls(&mut self) {
        if let Some(capabilities) = self.payload.first_chunk_mut() {
            *capabilities = (u32::from_le_bytes(*capabilities) | CapabilityFlags::CLIENT_SSL.bits()).to_le_bytes();
        }
    }
}
