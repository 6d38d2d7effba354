//! What becomes of a connection once its call is answered.

use std::cell::RefCell;

use actix_web::{
    HttpRequest, HttpResponse,
    body::{BodySize, MessageBody},
    http::{ConnectionType, Version},
};

use crate::operations::capacity::{Pool, Share, Taken};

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

/// HTTP/1.0 has no chunks (RFC 9112, section 6.1), so there a stream ends with its connection.
pub fn fit_to_version(http: &HttpRequest, response: &mut HttpResponse) {
    if http.version() < Version::HTTP_11 && response.body().size() == BodySize::Stream {
        response.head_mut().no_chunking(true);
        close_after(response);
    }
}
