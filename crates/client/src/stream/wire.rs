//! MySQL's packets over a socket, with every wait cut into slices that answer a cancel.

use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::ops::Range;
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::{Duration, Instant};

use binlog::events::header::MAX_EVENT_LENGTH;
use model::error::Error;
use rustls::ClientConnection;
use socket2::{Socket, TcpKeepalive};

use super::errors::{garbled, unreachable};
use crate::{Cancel, Endpoint, tls};

pub const SLICE: Duration = Duration::from_millis(50);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const SILENCE: Duration = Duration::from_secs(15);
const BUFFER: usize = 512 << 10;
/// A packet comes in frames, each behind a length and a sequence number. One of this length is not the last.
const FULL_FRAME: usize = 0xff_ffff;
const FRAME_HEADER: usize = 4;

pub struct Wire {
    socket: Socket,
    tls: Option<ClientConnection>,
    cancel: Cancel,
    waits: bool,
    heard: Instant,
    sequence: u8,
    buffer: Vec<u8>,
    unread: Range<usize>,
    /// A packet of several frames.
    joined: Vec<u8>,
}

impl Wire {
    pub fn connect(endpoint: &Endpoint, cancel: &Cancel) -> Result<Self, Error> {
        // Looking a name up cannot be interrupted, so it is left to a thread that nobody need wait for.
        let (sender, receiver) = crossbeam_channel::bounded(1);
        let target = endpoint.clone();
        thread::Builder::new().spawn(move || _ = sender.send(dial(&target))).map_err(unreachable)?;
        let socket = loop {
            cancel.check()?;
            match receiver.recv_timeout(SLICE) {
                Err(error) if error.is_timeout() => {}
                result => break result.map_err(unreachable)?,
            }
        };
        let socket = socket.map_err(|error| match &endpoint.socket {
            Some(path) => unreachable(format_args!("{}: {error}", path.display())),
            None => unreachable(format_args!("{}, port {}: {error}", endpoint.host, endpoint.port)),
        })?;
        Ok(Self {
            socket,
            tls: None,
            cancel: cancel.clone(),
            waits: true,
            heard: Instant::now(),
            sequence: 0,
            buffer: vec![0; BUFFER],
            unread: 0..0,
            joined: Vec::new(),
        })
    }

    pub fn start_tls(&mut self, mut session: ClientConnection) -> Result<(), Error> {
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

    pub fn command(&mut self, packet: &[u8]) -> Result<(), Error> {
        self.sequence = 0;
        self.send(packet)
    }

    pub fn send(&mut self, packet: &[u8]) -> Result<(), Error> {
        if packet.len() >= FULL_FRAME {
            return Err(unreachable("A request is too long to send."));
        }
        let frame = [&packet.len().to_le_bytes()[..3], &[self.sequence], packet].concat();
        (self.sequence, self.heard) = (self.sequence.wrapping_add(1), Instant::now());
        let sent = match &mut self.tls {
            Some(session) => {
                let mut stream = rustls::Stream::new(session, &mut self.socket);
                stream.write_all(&frame).and_then(|()| stream.flush())
            }
            None => self.socket.write_all(&frame),
        };
        sent.map_err(unreachable)
    }

    /// The next packet's first frame, left unread. `None` if the socket runs dry first: at once, or for a slice.
    pub fn peek(&mut self, wait: bool) -> Result<Option<&[u8]>, Error> {
        self.joined = Vec::new();
        loop {
            let needed = FRAME_HEADER + self.frame_length().unwrap_or(0);
            if self.unread.len() >= needed {
                return Ok(Some(&self.buffer[self.unread.start + FRAME_HEADER..self.unread.start + needed]));
            }
            if !self.fill(needed, wait)? {
                return Ok(None);
            }
        }
    }

    pub fn receive(&mut self) -> Result<&[u8], Error> {
        let mut frame = self.next_frame()?;
        if frame.len() < FULL_FRAME {
            return Ok(&self.buffer[frame]);
        }
        let mut joined = Vec::new();
        while joined.len() <= MAX_EVENT_LENGTH {
            joined.extend_from_slice(&self.buffer[frame.clone()]);
            if frame.len() < FULL_FRAME {
                self.joined = joined;
                return Ok(&self.joined);
            }
            frame = self.next_frame()?;
        }
        Err(garbled())
    }

    /// The next packet, holding no more than one frame of it at a time.
    pub fn stream(&mut self) -> PacketStream<'_> {
        PacketStream { wire: self, frame: 0..0, is_last: false, error: None }
    }

    fn frame_length(&self) -> Option<usize> {
        let &[a, b, c, _] = self.buffer[self.unread.clone()].first_chunk()?;
        Some(u32::from_le_bytes([a, b, c, 0]) as usize)
    }

    fn next_frame(&mut self) -> Result<Range<usize>, Error> {
        let length = loop {
            if let Some(frame) = self.peek(true)? {
                break frame.len();
            }
        };
        let start = self.unread.start + FRAME_HEADER;
        self.sequence = self.buffer[start - 1].wrapping_add(1);
        self.unread.start = start + length;
        Ok(start..start + length)
    }

    /// Reads once, with room for `needed` unread bytes. False if nothing came.
    fn fill(&mut self, needed: usize, wait: bool) -> Result<bool, Error> {
        self.cancel.check()?;
        if self.unread.start > 0 {
            self.buffer.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
        }
        if self.buffer.len() < needed {
            self.buffer.reserve_exact(needed - self.buffer.len());
            self.buffer.resize(needed, 0);
        }
        if self.waits != wait {
            self.socket.set_nonblocking(!wait).map_err(unreachable)?;
            self.waits = wait;
        }
        let room = &mut self.buffer[self.unread.end..];
        let read = match &mut self.tls {
            Some(session) => rustls::Stream::new(session, &mut self.socket).read(room),
            None => self.socket.read(room),
        };
        match read {
            Ok(count @ 1..) => {
                (self.unread.end, self.heard) = (self.unread.end + count, Instant::now());
                Ok(true)
            }
            Err(error) if is_pause(&error) => self.check_silence().map(|()| false),
            Err(error) if error.kind() != ErrorKind::UnexpectedEof => Err(unreachable(error)),
            _ => Err(unreachable("MySQL closed the connection.")),
        }
    }

    fn check_silence(&self) -> Result<(), Error> {
        if self.heard.elapsed() > SILENCE {
            return Err(unreachable(format_args!("MySQL has sent nothing for {} seconds.", SILENCE.as_secs())));
        }
        Ok(())
    }
}

pub struct PacketStream<'a> {
    wire: &'a mut Wire,
    frame: Range<usize>,
    is_last: bool,
    /// Why the packet broke off. Its reader would take that for damage.
    pub error: Option<Error>,
}

impl PacketStream<'_> {
    fn advance(&mut self) -> Result<(), Error> {
        self.wire.cancel.check()?;
        if self.frame.is_empty() && !self.is_last {
            self.frame = self.wire.next_frame()?;
            self.is_last = self.frame.len() < FULL_FRAME;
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

fn dial(endpoint: &Endpoint) -> io::Result<Socket> {
    let socket = match &endpoint.socket {
        Some(path) => Socket::from(UnixStream::connect(path)?),
        None => {
            let mut stream = Err(io::Error::other("the name has no address"));
            for address in (endpoint.host.as_str(), endpoint.port).to_socket_addrs()? {
                stream = stream.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
            }
            let socket = Socket::from(stream?);
            socket.set_tcp_nodelay(true)?;
            socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(SILENCE))?;
            socket
        }
    };
    socket.set_read_timeout(Some(SLICE))?;
    socket.set_write_timeout(Some(SILENCE))?;
    Ok(socket)
}
