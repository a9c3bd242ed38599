//! Reads the files of `tests/wire`.

use bytes::{Bytes, BytesMut};
use proffer_mesos::recordio;
use tokio_util::codec::Decoder;

use crate::harness::repository;

/// One step of the conversation.
pub struct Recording {
    pub name: String,
    /// The request and its response.
    pub exchange: Option<(Message, Message)>,
    /// What arrived meanwhile, by the number of the recording that opened each stream.
    pub streams: Vec<(String, Chunks)>,
}

impl Recording {
    pub fn all() -> Vec<Recording> {
        let files = std::fs::read_dir(repository("tests/wire")).unwrap();
        let mut paths: Vec<_> = files.map(|file| file.unwrap().path()).collect();
        paths.retain(|path| path.extension().unwrap() == "txt");
        paths.sort();
        let name = |path: &std::path::Path| path.file_stem().unwrap().to_string_lossy().into();
        paths.iter().map(|path| Self::parse(name(path), &std::fs::read(path).unwrap())).collect()
    }

    pub fn number(&self) -> &str {
        &self.name[..2]
    }

    fn parse(name: String, bytes: &[u8]) -> Self {
        let (mut request, mut response, mut streams) = (None, None, Vec::new());
        let mut rest = bytes.strip_prefix(b"##### ").unwrap();
        while !rest.is_empty() {
            let section;
            (section, rest) = split(rest, "\n##### ");
            let (title, contents) = split(section, "\n");
            match str::from_utf8(title).unwrap() {
                "request" => request = Some(Message::parse(contents)),
                "response" => response = Some(Message::parse(contents)),
                title => {
                    let opener = title.strip_prefix("then, on the stream opened by ");
                    streams.extend(opener.map(|number| (number.into(), Chunks::parse(contents))));
                }
            }
        }
        Recording { name, exchange: request.zip(response), streams }
    }
}

/// A request or a response.
pub struct Message {
    pub first_line: Vec<String>,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Message {
    fn parse(bytes: &[u8]) -> Self {
        let (head, body) = split(bytes, "\r\n\r\n");
        let mut lines = str::from_utf8(head).unwrap().lines();
        let first_line = lines.next().unwrap().split(' ').map(str::to_owned).collect();
        let headers = lines.map(|line| line.split_once(": ").unwrap());
        let headers = headers.map(|(name, value)| (name.into(), value.into())).collect();
        let mut message = Message { first_line, headers, body: body.into() };
        if let Some(length) = message.header("Content-Length") {
            message.body = body[..length.parse().unwrap()].into();
        }
        message
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|header| header.0 == name).map(|header| header.1.as_str())
    }
}

/// Part of a chunked RecordIO stream.
pub struct Chunks {
    pub records: Vec<Bytes>,
    pub ends: bool,
}

impl Chunks {
    pub fn parse(mut bytes: &[u8]) -> Self {
        let (mut stream, mut ends) = (BytesMut::new(), false);
        while !bytes.trim_ascii().is_empty() {
            let (size, rest) = split(bytes, "\r\n");
            let size = usize::from_str_radix(str::from_utf8(size).unwrap(), 16).unwrap();
            stream.extend(&rest[..size]);
            (bytes, ends) = (&rest[size + 2..], size == 0);
        }
        let records =
            std::iter::from_fn(|| recordio::Decoder::default().decode(&mut stream).unwrap());
        Chunks { records: records.collect(), ends }
    }
}

fn split<'a>(bytes: &'a [u8], at: &str) -> (&'a [u8], &'a [u8]) {
    match bytes.windows(at.len()).position(|window| window == at.as_bytes()) {
        Some(index) => (&bytes[..index], &bytes[index + at.len()..]),
        None => (bytes, &[]),
    }
}
