//! Undoes a body's `Content-Encoding` for the record, piece by piece.

use std::{
    io::{self, Write},
    sync::Arc,
};

use brotli_decompressor::DecompressorWriter;
use bytes::Bytes;
use flate2::write::{MultiGzDecoder, ZlibDecoder};
use http::{HeaderMap, header::CONTENT_ENCODING};
use parking_lot::Mutex;

use crate::protocol::{MAX_FRAME_BYTES, header::media_types};

/// What one piece may decode to, since a few bytes can stand for gigabytes.
const MAX_DECODED_BYTES: usize = 4 * MAX_FRAME_BYTES;

type Sink = Box<dyn Write + Send>;

pub struct Decoder {
    /// `None` once the body has turned out to be unreadable.
    input: Option<Sink>,
    output: Output,
}

#[derive(Clone, Default)]
struct Output(Arc<Mutex<Vec<u8>>>);

impl Decoder {
    /// `None` if the body is not encoded.
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        let names = media_types(headers, CONTENT_ENCODING).map(<[u8]>::to_ascii_lowercase);
        let mut names = names.filter(|name| !matches!(&**name, b"" | b"identity")).peekable();
        names.peek()?;
        let output = Output::default();
        let input = names.try_fold(Box::new(output.clone()) as Sink, |next, name| {
            Some(match &*name {
                b"gzip" | b"x-gzip" => Box::new(MultiGzDecoder::new(next)) as Sink,
                b"deflate" => Box::new(ZlibDecoder::new(next)),
                b"br" => Box::new(DecompressorWriter::new(next, 64 << 10)),
                b"zstd" => Box::new(zstd::stream::write::Decoder::new(next).ok()?),
                _ => return None,
            })
        });
        Some(Self { input, output })
    }

    /// What this piece adds to the body. `None` if the coding is unknown or the body is damaged.
    pub fn decode(&mut self, piece: &[u8]) -> Option<Bytes> {
        self.input.take_if(|input| input.write_all(piece).and_then(|()| input.flush()).is_err());
        let decoded = std::mem::take(&mut *self.output.0.lock());
        self.input.is_some().then(|| decoded.into())
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut decoded = self.0.lock();
        if decoded.len() > MAX_DECODED_BYTES {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        decoded.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use flate2::write::{GzEncoder, ZlibEncoder};

    use super::*;

    fn decoder(coding: &str) -> Option<Decoder> {
        Decoder::of(&HeaderMap::from_iter([(CONTENT_ENCODING, coding.parse().unwrap())]))
    }

    fn gzip(text: &[u8]) -> Vec<u8> {
        let mut encoder = GzEncoder::new(Vec::new(), <_>::default());
        encoder.write_all(text).and_then(|()| encoder.finish()).unwrap()
    }

    #[test]
    fn each_coding_gives_the_text_however_its_bytes_arrive() {
        let text = b"data: {}\n\n";
        let mut zlib = ZlibEncoder::new(Vec::new(), <_>::default());
        let zlib = zlib.write_all(text).and_then(|()| zlib.finish()).unwrap();
        // One uncompressed block.
        let brotli = [&b"\x8b\x04\x80"[..], text, b"\x03"].concat();
        for (coding, body) in [
            ("GZIP", gzip(text)),
            ("deflate, gzip", gzip(&zlib)),
            ("br", brotli),
            ("zstd", zstd::encode_all(&text[..], 0).unwrap()),
        ] {
            for size in 1..=body.len() {
                let mut decoder = decoder(coding).unwrap();
                let pieces = body.chunks(size).map(|piece| decoder.decode(piece).expect(coding));
                assert_eq!(Vec::from_iter(pieces).concat(), text, "{coding} by {size}");
            }
        }
    }

    #[test]
    fn what_is_unknown_damaged_or_far_too_large_is_not_decoded() {
        assert!(decoder("identity").is_none());
        let large = zstd::encode_all(&[0; 1 << 20][..], 0).unwrap().repeat(100);
        for (coding, body) in
            [("compress", &b"{}"[..]), ("gzip", b"this is not gzip"), ("zstd", &large)]
        {
            assert_eq!(decoder(coding).unwrap().decode(body), None, "{coding}");
        }
    }
}
