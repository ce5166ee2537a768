//! Decompressing a reply, up to the size that a result may have.

use std::io::{self, Read};

use bytes::Bytes;
use flate2::read::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use http::Response;
use http::header::CONTENT_ENCODING;
use ruzstd::decoding::StreamingDecoder;

use crate::dag::attempt::{Failure, MAX_RESULT_BYTES};
use crate::dag::budget::{self, SMALL_BYTES};
use crate::dag::task::Task;

/// For `Accept-Encoding`. The other formats are read because some servers send them unasked.
pub(super) const OFFERED: &str = "gzip";
const GZIP_START: &[u8] = &[0x1f, 0x8b];
const BROTLI_BUFFER_BYTES: usize = 4096;

#[derive(Clone, Copy, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
enum Format {
    #[strum(to_string = "gzip", serialize = "x-gzip")]
    Gzip,
    Deflate,
    Br,
    Zstd,
}

pub(super) async fn undo_content_encoding(
    mut reply: Response<Bytes>,
    task: &Task,
) -> Result<Response<Bytes>, Failure> {
    // A name that is no format is passed over: servers put `identity`, `none` and even `utf-8` there.
    let values = reply.headers().get_all(CONTENT_ENCODING).iter();
    let formats: Vec<Format> = values
        .flat_map(|value| value.to_str().unwrap_or_default().split(','))
        .filter_map(|name| name.trim().parse().ok())
        .collect();
    for format in formats.into_iter().rev() {
        if !reply.body().is_empty() {
            *reply.body_mut() = decompress(reply.body().clone(), format, task).await?;
        }
    }
    Ok(reply)
}

/// `body`, decompressed if it is a file such as `feed.xml.gz`, which servers send with no `Content-Encoding`.
pub(super) async fn unpack_file(body: Bytes, task: &Task) -> Result<Bytes, Failure> {
    if body.starts_with(GZIP_START) {
        decompress(body, Format::Gzip, task).await
    } else {
        Ok(body)
    }
}

async fn decompress(body: Bytes, format: Format, task: &Task) -> Result<Bytes, Failure> {
    // Most replies are small, and need no share of the memory for large ones.
    if let Some(small) = decompress_up_to(body.clone(), format, SMALL_BYTES).await? {
        return Ok(small);
    }
    task.make_room_for_reply(MAX_RESULT_BYTES).await;
    let large = decompress_up_to(body, format, MAX_RESULT_BYTES).await?;
    large.ok_or_else(|| {
        Failure::new(format!(
            "the reply is over the limit of {MAX_RESULT_BYTES} bytes once it is decompressed"
        ))
    })
}

/// `None` if there are more than `max` bytes.
async fn decompress_up_to(
    body: Bytes,
    format: Format,
    max: usize,
) -> Result<Option<Bytes>, Failure> {
    budget::off_thread_if_large(max.max(body.len()), move || {
        let mut output = Vec::new();
        let read = decoder(&body, format)
            .and_then(|decoder| decoder.take(max as u64 + 1).read_to_end(&mut output));
        match read {
            Ok(length) if length > max => Ok(None),
            Ok(_) => Ok(Some(Bytes::from(output))),
            Err(error) => Err(Failure::new(format!(
                "the reply's {format} compression is damaged: {error}"
            ))),
        }
    })
    .await
}

fn decoder(body: &[u8], format: Format) -> io::Result<Box<dyn Read + '_>> {
    Ok(match format {
        Format::Gzip => Box::new(MultiGzDecoder::new(body)),
        Format::Deflate if has_zlib_header(body) => Box::new(ZlibDecoder::new(body)),
        Format::Deflate => Box::new(DeflateDecoder::new(body)),
        Format::Br => Box::new(brotli_decompressor::Decompressor::new(
            body,
            BROTLI_BUFFER_BYTES,
        )),
        Format::Zstd => Box::new(StreamingDecoder::new(body).map_err(io::Error::other)?),
    })
}

/// `deflate` should have this header, but some servers leave it out. RFC 1950 gives its method and its check.
fn has_zlib_header(body: &[u8]) -> bool {
    body.first_chunk()
        .is_some_and(|header| header[0] & 0x0f == 8 && u16::from_be_bytes(*header) % 31 == 0)
}
