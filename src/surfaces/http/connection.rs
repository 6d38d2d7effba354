//! What becomes of a connection once its call is answered.

use std::{cell::RefCell, convert::Infallible, future::poll_fn, pin::Pin};

use actix_web::{
    HttpRequest, HttpResponse,
    body::{BodySize, BodyStream, MessageBody},
    http::{ConnectionType, Version},
};
use bytes::Bytes;
use futures_util::{StreamExt, stream};

use crate::operations::capacity::{Pool, Share, Taken};

const BROKEN_OFF: &[u8] = b"INCOMPLETE: the server failed here. Download this file again.\r\n";

/// A connection's place in the share of whoever called on it last.
#[derive(Default)]
pub struct Place(RefCell<Option<Taken>>);

/// Whether the connection may stay open. Past a share it is closed after each answer, so a client
/// that leaks connections cannot use up the node's.
pub fn keep_open(http: &HttpRequest, share: &Share) -> bool {
    let Some(Place(place)) = http.conn_data() else { return true };
    let mut place = place.borrow_mut();
    if !place.as_ref().is_some_and(|it| it.is_of(share, Pool::Connections)) {
        *place = share.take(Pool::Connections).ok();
    }
    place.is_some()
}

pub fn close_after(response: &mut HttpResponse) {
    response.head_mut().set_connection_type(ConnectionType::Close);
}

/// HTTP/1.0 has no chunks (RFC 9112, section 6.1), so there a stream ends with its connection. One that
/// breaks off would then pass for whole, so its last line says that it is not.
pub fn fit_to_version(http: &HttpRequest, mut response: HttpResponse) -> HttpResponse {
    if http.version() >= Version::HTTP_11 || response.body().size() != BodySize::Stream {
        return response;
    }
    response.head_mut().no_chunking(true);
    close_after(&mut response);
    response.map_body(|_, body| {
        let chunks = stream::unfold(Some(body), async |body| {
            let mut body = body?;
            Some(match poll_fn(|cx| Pin::new(&mut body).poll_next(cx)).await? {
                Ok(chunk) => (chunk, Some(body)),
                Err(_) => (Bytes::from_static(BROKEN_OFF), None),
            })
        });
        BodyStream::new(chunks.map(Ok::<_, Infallible>)).boxed()
    })
}

#[cfg(test)]
mod tests {
    use actix_web::{body::to_bytes, test::TestRequest};

    use super::*;

    #[tokio::test]
    async fn over_http_1_0_a_sheet_that_breaks_off_says_so() {
        let lines = [Ok(Bytes::from("a\r\n")), Err(std::io::Error::other("the database left"))];
        let http = TestRequest::default().version(Version::HTTP_10).to_http_request();
        let response = fit_to_version(&http, HttpResponse::Ok().streaming(stream::iter(lines)));
        let sent = to_bytes(response.into_body()).await.unwrap();
        assert!(sent.starts_with(b"a\r\nINCOMPLETE"));
    }
}
