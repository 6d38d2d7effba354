//! A form with files, each passed on to its operation while it arrives.

use std::cell::Cell;

use actix_web::{http::header, web};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use jobledger_schema::AskId;
use multer::{Field, Multipart};
use tokio::{sync::mpsc, time::timeout};

use super::{
    form::Form,
    visit::{Result, Visit},
};
use crate::{
    handlers::{
        ask_files,
        files::{Name, Within},
    },
    operations::BODY_BYTES_MAX,
    rules::{self, Error},
    surfaces::http::request::unreadable,
};

const FIELDS_MAX: usize = 256;
/// The parser holds all that it is given until it finds a field's start, so it is given no more.
const UNPARSED_BYTES_MAX: usize = 4 << 20;

pub fn boundary(visit: &Visit) -> Option<String> {
    multer::parse_boundary(visit.http.headers().get(header::CONTENT_TYPE)?.to_str().ok()?).ok()
}

/// Reads a form for the ask `id`. A file sent as the field `x` becomes the fields `x.url` and
/// `x.name`. If one is refused, the form has that problem, the file's name as `x.refused`, and the
/// fields that came before it.
pub async fn read(visit: &mut Visit<'_>, id: AskId, boundary: String) -> Result<Form> {
    let (body, unparsed_bytes) = (visit.take_body()?, Cell::new(0));
    // The parser wants a stream that can change threads, and a request's body cannot.
    let (sender, mut receiver) = mpsc::channel(1);
    let parser = Multipart::new(stream::poll_fn(move |it| receiver.poll_recv(it)), boundary);
    let mut form = Form::default();
    let read = tokio::select! {
        read = read_fields(visit, id, parser, &mut form, &unparsed_bytes) => read,
        never = feed(body, sender, &unparsed_bytes) => match never {},
    };
    form.note(read);
    Ok(form)
}

async fn feed(
    mut body: web::Payload,
    sender: mpsc::Sender<std::result::Result<Bytes, String>>,
    unparsed_bytes: &Cell<usize>,
) -> std::convert::Infallible {
    while let Some(piece) = body.next().await {
        unparsed_bytes.set(unparsed_bytes.get() + piece.as_ref().map_or(0, Bytes::len));
        let piece = match unparsed_bytes.get() {
            ..=UNPARSED_BYTES_MAX => piece.map_err(|error| error.to_string()),
            _ => Err("it is not a form".into()),
        };
        if sender.send(piece).await.is_err() {
            break;
        }
    }
    drop(sender);
    std::future::pending().await
}

async fn read_fields(
    visit: &Visit<'_>,
    id: AskId,
    mut parser: Multipart<'_>,
    form: &mut Form,
    unparsed_bytes: &Cell<usize>,
) -> Result<()> {
    let (mut text_bytes_left, time_max) = (BODY_BYTES_MAX, visit.node.gate.patience.for_a_body());
    for _ in 0..FIELDS_MAX {
        let next = timeout(time_max, parser.next_field()).await.map_err(unreadable)?;
        let Some(field) = next.map_err(unreadable)? else { return Ok(()) };
        let name = format!("{:.255}", field.name().unwrap_or_default());
        // A file field that was left empty has an empty name.
        if let Some(file_name) = field.file_name().filter(|it| !it.is_empty()) {
            let file_name = file_name.replace("%22", "\"");
            let input = Within { id, name: Name(file_name.clone()) };
            let bytes = field.inspect(|_| unparsed_bytes.set(0)).map_err(unreadable);
            let put = visit.put(&ask_files::PUT, input, bytes).await;
            let file = put.inspect_err(|_| form.set(&format!("{name}.refused"), &file_name))?;
            form.set(&format!("{name}.url"), &file.url);
            form.set(&format!("{name}.name"), &file.name.text().unwrap_or_default());
        } else {
            let text = timeout(time_max, text_of(field, &mut text_bytes_left)).await;
            form.set(&name, &text.map_err(unreadable)??);
        }
    }
    Err(unreadable(format!("it has more than {FIELDS_MAX} fields")).into())
}

async fn text_of(mut field: Field<'_>, bytes_left: &mut usize) -> rules::Result<String> {
    let too_long =
        || -> Error { unreadable(format!("its text is over {} MiB", BODY_BYTES_MAX >> 20)) };
    let mut text = Vec::new();
    while let Some(piece) = field.chunk().await.map_err(unreadable)? {
        *bytes_left = bytes_left.checked_sub(piece.len()).ok_or_else(too_long)?;
        text.extend(piece);
    }
    String::from_utf8(text).map_err(unreadable)
}
