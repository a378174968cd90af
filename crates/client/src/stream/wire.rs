//! MySQL's packets over a socket, with every wait cut into slices that answer a cancel.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::ops::Range;
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::{Duration, Instant};

use binlog::events::header::MAX_EVENT_LENGTH;
use model::error::{Error, Result};
use mysql_common::proto::MySerialize;
use rustls::ClientConnection;
use socket2::{Socket, TcpKeepalive};

use super::errors::{garbled, unreachable};
use crate::cancel::Cancel;
use crate::endpoint::Endpoint;
use crate::protocol::{
    self, CANCEL_CHECK_INTERVAL, CONNECT_TIMEOUT, FRAME_HEADER_LENGTH, FULL_FRAME_LENGTH, FrameHeader, KEEPALIVE,
};
use crate::tls;

/// A server that sends nothing for this long, not even a heartbeat, is taken to be gone.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(15);
const BUFFER_LENGTH: usize = 512 << 10;
/// TLS asks for 4 kB at a time, which would be a system call for each few rows.
const READ_AHEAD_LENGTH: usize = 128 << 10;

struct BufferedSocket(BufReader<Socket>);

impl Read for BufferedSocket {
    fn read(&mut self, room: &mut [u8]) -> io::Result<usize> {
        self.0.read(room)
    }
}

impl Write for BufferedSocket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.get_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.get_mut().flush()
    }
}

pub struct Wire {
    socket: BufferedSocket,
    tls: Option<ClientConnection>,
    cancel: Cancel,
    is_blocking: bool,
    /// Something was last sent or received at this time.
    last_activity: Instant,
    /// The next frame that is sent gets this number.
    sequence: u8,
    buffer: Vec<u8>,
    /// This part of the buffer has been received and not yet handed out.
    unread: Range<usize>,
    /// This holds the last packet if it had several frames.
    joined: Vec<u8>,
}

impl Wire {
    pub fn connect(endpoint: &Endpoint, cancel: &Cancel) -> Result<Self> {
        Ok(Self {
            socket: BufferedSocket(BufReader::with_capacity(
                READ_AHEAD_LENGTH,
                dial_until_cancelled(endpoint, cancel)?,
            )),
            tls: None,
            cancel: cancel.clone(),
            is_blocking: true,
            last_activity: Instant::now(),
            sequence: 0,
            buffer: vec![0; BUFFER_LENGTH],
            unread: 0..0,
            joined: Vec::new(),
        })
    }

    pub fn start_tls(&mut self, mut session: ClientConnection) -> Result<()> {
        // Bytes sent before the handshake must not pass for protected ones.
        if !self.unread.is_empty() {
            return Err(garbled());
        }
        while session.is_handshaking() {
            self.cancel.check()?;
            match session.complete_io(&mut self.socket) {
                Ok(_) => {}
                Err(error) if is_pause(&error) => self.check_silence()?,
                Err(error) => return Err(tls::failure(error)),
            }
        }
        self.tls = Some(session);
        Ok(())
    }

    /// Sends the packet that starts a new exchange.
    pub fn command(&mut self, packet: &[u8]) -> Result<()> {
        self.sequence = 0;
        self.send(packet)
    }

    pub fn send(&mut self, packet: &[u8]) -> Result<()> {
        if packet.len() >= FULL_FRAME_LENGTH {
            return Err(unreachable("A request is too long to send."));
        }
        let frame = protocol::frame(self.sequence, packet);
        self.sequence = self.sequence.wrapping_add(1);
        self.last_activity = Instant::now();
        let sent = match &mut self.tls {
            Some(session) => {
                let mut stream = rustls::Stream::new(session, &mut self.socket);
                stream.write_all(&frame).and_then(|()| stream.flush())
            }
            None => self.socket.write_all(&frame),
        };
        sent.map_err(unreachable)
    }

    /// Returns the next packet's first frame, and leaves it unread. Returns `None` if the socket runs dry first: at
    /// once, or with `wait`, for one slice of time.
    pub fn peek(&mut self, wait: bool) -> Result<Option<&[u8]>> {
        self.joined = Vec::new();
        loop {
            let needed = FRAME_HEADER_LENGTH + self.frame_length().unwrap_or(0);
            if self.unread.len() >= needed {
                return Ok(Some(&self.buffer[self.unread.start + FRAME_HEADER_LENGTH..self.unread.start + needed]));
            }
            if !self.fill(needed, wait)? {
                return Ok(None);
            }
        }
    }

    pub fn receive(&mut self) -> Result<&[u8]> {
        let mut frame = self.next_frame()?;
        if frame.len() < FULL_FRAME_LENGTH {
            return Ok(&self.buffer[frame]);
        }
        let mut joined = Vec::new();
        while joined.len() <= MAX_EVENT_LENGTH {
            joined.extend_from_slice(&self.buffer[frame.clone()]);
            if frame.len() < FULL_FRAME_LENGTH {
                self.joined = joined;
                return Ok(&self.joined);
            }
            frame = self.next_frame()?;
        }
        Err(garbled())
    }

    /// Returns a reader of the next packet, which holds no more than one frame of it at a time.
    pub fn stream(&mut self) -> PacketStream<'_> {
        PacketStream { wire: self, frame: 0..0, is_last: false, error: None }
    }

    fn frame_length(&self) -> Option<usize> {
        let header = self.buffer[self.unread.clone()].first_chunk()?;
        Some(FrameHeader::parse(*header).length)
    }

    /// Waits for a whole frame, and returns where its payload is in the buffer.
    fn next_frame(&mut self) -> Result<Range<usize>> {
        let length = loop {
            if let Some(frame) = self.peek(true)? {
                break frame.len();
            }
        };
        let start = self.unread.start + FRAME_HEADER_LENGTH;
        self.sequence = self.buffer[start - 1].wrapping_add(1);
        self.unread.start = start + length;
        Ok(start..start + length)
    }

    /// Reads once, with room for `needed` unread bytes. Returns false if nothing came.
    fn fill(&mut self, needed: usize, wait: bool) -> Result<bool> {
        self.cancel.check()?;
        if self.unread.start > 0 {
            self.buffer.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
        }
        if self.buffer.len() < needed {
            self.buffer.reserve_exact(needed - self.buffer.len());
            self.buffer.resize(needed, 0);
        }
        if self.is_blocking != wait {
            self.socket.0.get_ref().set_nonblocking(!wait).map_err(unreachable)?;
            self.is_blocking = wait;
        }
        let room = &mut self.buffer[self.unread.end..];
        let read = match &mut self.tls {
            Some(session) => rustls::Stream::new(session, &mut self.socket).read(room),
            None => self.socket.read(room),
        };
        match read {
            Ok(count @ 1..) => {
                self.unread.end += count;
                self.last_activity = Instant::now();
                Ok(true)
            }
            Err(error) if is_pause(&error) => {
                self.check_silence()?;
                Ok(false)
            }
            Err(error) if error.kind() != ErrorKind::UnexpectedEof => Err(unreachable(error)),
            _ => Err(unreachable("MySQL closed the connection.")),
        }
    }

    fn check_silence(&self) -> Result<()> {
        if self.last_activity.elapsed() > SILENCE_TIMEOUT {
            return Err(unreachable(format_args!("MySQL has sent nothing for {} seconds.", SILENCE_TIMEOUT.as_secs())));
        }
        Ok(())
    }
}

pub struct PacketStream<'a> {
    wire: &'a mut Wire,
    frame: Range<usize>,
    is_last: bool,
    /// This error says why the packet broke off. Its reader would take that for damage.
    pub error: Option<Error>,
}

impl PacketStream<'_> {
    fn advance(&mut self) -> Result<()> {
        self.wire.cancel.check()?;
        if self.frame.is_empty() && !self.is_last {
            self.frame = self.wire.next_frame()?;
            self.is_last = self.frame.len() < FULL_FRAME_LENGTH;
        }
        Ok(())
    }
}

impl BufRead for PacketStream<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if let Err(error) = self.advance() {
            self.error.get_or_insert(error);
            return Err(ErrorKind::ConnectionAborted.into());
        }
        Ok(&self.wire.buffer[self.frame.clone()])
    }

    fn consume(&mut self, count: usize) {
        self.frame.start = self.frame.end.min(self.frame.start + count);
    }
}

impl Read for PacketStream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

fn is_pause(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}

pub fn serialized(packet: &impl MySerialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    packet.serialize(&mut bytes);
    bytes
}

/// Looking a name up cannot be interrupted, so it is left to a thread that nobody need wait for.
fn dial_until_cancelled(endpoint: &Endpoint, cancel: &Cancel) -> Result<Socket> {
    let (sender, receiver) = crossbeam_channel::bounded(1);
    let target = endpoint.clone();
    thread::Builder::new().spawn(move || _ = sender.send(dial(&target))).map_err(unreachable)?;
    let dialled = loop {
        cancel.check()?;
        match receiver.recv_timeout(CANCEL_CHECK_INTERVAL) {
            Err(error) if error.is_timeout() => {}
            result => break result.map_err(unreachable)?,
        }
    };
    dialled.map_err(|error| match &endpoint.socket {
        Some(path) => unreachable(format_args!("{}: {error}", path.display())),
        None => unreachable(format_args!("{}, port {}: {error}", endpoint.host, endpoint.port)),
    })
}

/// Tries each of the host's addresses in turn. The error is that of the last.
fn connect_tcp(endpoint: &Endpoint) -> io::Result<TcpStream> {
    let mut last_error = io::Error::other("the host name does not resolve to an address");
    for address in (endpoint.host.as_str(), endpoint.port).to_socket_addrs()? {
        match TcpStream::connect_timeout(&address, CONNECT_TIMEOUT) {
            Ok(stream) => return Ok(stream),
            Err(error) => last_error = error,
        }
    }
    Err(last_error)
}

fn dial(endpoint: &Endpoint) -> io::Result<Socket> {
    let socket = match &endpoint.socket {
        Some(path) => Socket::from(UnixStream::connect(path)?),
        None => {
            let socket = Socket::from(connect_tcp(endpoint)?);
            socket.set_tcp_nodelay(true)?;
            socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
            socket
        }
    };
    socket.set_read_timeout(Some(CANCEL_CHECK_INTERVAL))?;
    socket.set_write_timeout(Some(SILENCE_TIMEOUT))?;
    Ok(socket)
}
