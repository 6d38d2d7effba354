//! Closing the connection of a request that was answered before its chunked body ended.
//!
//! Once such a body is dropped, actix-web reads on to its end with no time limit. While it is held, the
//! connection is closed after the answer, as for any other body.

use std::{
    cell::RefCell,
    pin::Pin,
    rc::Rc,
    task::{Context, Poll},
};

use actix_web::{
    FromRequest, HttpRequest, HttpResponse,
    body::{BodySize, BoxBody, MessageBody},
    dev, web,
};
use futures_util::{StreamExt, stream};

pub struct Held(Rc<RefCell<web::Payload>>);

impl Held {
    /// Holds `body`, and gives one to read in its place.
    pub fn new(http: &HttpRequest, body: web::Payload) -> actix_web::Result<(Self, web::Payload)> {
        let body = Rc::new(RefCell::new(body));
        let held = Self(body.clone());
        let pieces = stream::poll_fn(move |context| body.borrow_mut().poll_next_unpin(context));
        let mut stand_in = dev::Payload::Stream { payload: pieces.boxed_local() };
        Ok((held, web::Payload::from_request(http, &mut stand_in).into_inner()?))
    }

    pub fn until_sent(self, response: HttpResponse) -> HttpResponse {
        response.map_body(|_, answer| Holding { answer, _request: self.0 }.boxed())
    }
}

struct Holding {
    answer: BoxBody,
    _request: Rc<RefCell<web::Payload>>,
}

impl MessageBody for Holding {
    type Error = <BoxBody as MessageBody>::Error;

    fn size(&self) -> BodySize {
        self.answer.size()
    }

    fn poll_next(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<web::Bytes, Self::Error>>> {
        Pin::new(&mut self.answer).poll_next(context)
    }
}
