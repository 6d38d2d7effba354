//! Mail: sign-in links and one-time codes.
//!
//! A mail is plain text, so nothing that a user wrote can become markup. It is sent once, with no
//! queue: what it carries is a short-lived secret, which a person can ask for again.

use std::time::Duration;

use anyhow::Context;
use lettre::{
    Address, AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor,
    message::{Mailbox, header::ContentType},
    transport::smtp::{SMTP_PORT, extension::ClientId},
};
use tokio::{sync::Semaphore, time::timeout};
use url::{Host, Url};

use crate::rules::{Code, Error, Result};

const CONNECTIONS_MAX: usize = 8;
const WAITING_MAX: usize = 256;
/// From asking to send until the mail server has taken it, waiting for a connection included.
const SEND_TIME_MAX: Duration = Duration::from_secs(15);

pub struct Mail {
    /// A bare address.
    pub to: String,
    pub subject: String,
    pub text: String,
}

pub enum Mailer {
    Smtp(Box<Smtp>),
    /// Under `dev` with no mail server: mail goes to standard output.
    Print,
    Off,
}

pub struct Smtp {
    transport: AsyncSmtpTransport<Tokio1Executor>,
    from: Mailbox,
    connections: Semaphore,
    waiting: Semaphore,
}

impl Mailer {
    /// It greets the mail server as the host in `public_url`, unless `url` has a path to greet with.
    pub fn smtp(url: &str, from: &str, public_url: &Url) -> anyhow::Result<Self> {
        const EXPECTED: &str =
            "JOBLEDGER_SMTP_URL must be like smtps://user:password@mail.example.com";
        let url = encrypted(Url::parse(url).context(EXPECTED)?);
        let mut transport =
            AsyncSmtpTransport::<Tokio1Executor>::from_url(url.as_str()).context(EXPECTED)?;
        if let ("" | "/", Some(host)) = (url.path(), public_url.host()) {
            transport = transport.hello_name(match host {
                Host::Domain(name) => ClientId::Domain(name.into()),
                Host::Ipv4(address) => ClientId::Ipv4(address),
                Host::Ipv6(address) => ClientId::Ipv6(address),
            });
        }
        let Mailbox { name, email } =
            from.parse().context("JOBLEDGER_MAIL_FROM must be like Acme <no-reply@example.com>")?;
        Ok(Self::Smtp(Box::new(Smtp {
            transport: transport.build(),
            from: Mailbox::new(name, in_ascii(email)?),
            connections: Semaphore::new(CONNECTIONS_MAX),
            waiting: Semaphore::new(WAITING_MAX),
        })))
    }

    /// Refuses if no mail can be sent, so that a caller need not issue a secret in vain.
    pub fn require_set_up(&self) -> Result {
        let reason = "This server sends no mail: the seller has not set JOBLEDGER_SMTP_URL.";
        match self {
            Self::Off => Err(Error::refused(Code::NotAllowed, reason)),
            Self::Smtp(_) | Self::Print => Ok(()),
        }
    }

    /// Returns once the mail server has taken the mail.
    pub async fn send(&self, mail: Mail) -> Result {
        let subject = mail.subject.replace(char::is_control, " ");
        match self {
            Self::Smtp(smtp) => smtp.send(Mail { subject, ..mail }).await.map_err(|error| {
                tracing::warn!("cannot send mail: {error:#}");
                Error::unavailable("The mail could not be sent. Try again in a moment.")
            }),
            Self::Print => {
                // A name must not be able to steer the terminal.
                let text = mail.text.replace(|it: char| it.is_control() && it != '\n', " ");
                println!("--- mail to {}: {subject}\n{}\n---", mail.to, text.trim_end());
                Ok(())
            }
            Self::Off => self.require_set_up(),
        }
    }
}

impl Smtp {
    async fn send(&self, mail: Mail) -> anyhow::Result<()> {
        let _place = self.waiting.try_acquire().context("too much mail is waiting")?;
        let message = Message::builder()
            .from(self.from.clone())
            .to(Mailbox::new(None, in_ascii(mail.to.parse()?)?))
            .subject(mail.subject)
            .message_id(Some(format!(
                "<{:032x}@{}>",
                rand::random::<u128>(),
                self.from.email.domain()
            )))
            .header(ContentType::TEXT_PLAIN)
            .body(mail.text)?;
        let send = async {
            let _connection = self.connections.acquire().await?;
            anyhow::Ok(self.transport.send(message).await?)
        };
        timeout(SEND_TIME_MAX, send).await.context("the mail server is too slow")?.map(drop)
    }
}

/// Makes `smtp://` require STARTTLS, unless the mail never leaves this machine. A relay that takes
/// no password can be let off with `tls=opportunistic`.
fn encrypted(mut url: Url) -> Url {
    let is_local = match url.host_str().map(Host::parse) {
        Some(Ok(Host::Domain(name))) => name == "localhost",
        Some(Ok(Host::Ipv4(address))) => address.is_loopback(),
        Some(Ok(Host::Ipv6(address))) => address.is_loopback(),
        _ => false,
    };
    let tls = url.query_pairs().find(|(name, _)| name == "tls").map(|(_, value)| value);
    let is_too_weak = match tls.as_deref() {
        None => true,
        Some("opportunistic") => url.password().is_some(),
        Some(_) => false,
    };
    if url.scheme() == "smtp" && !is_local && is_too_weak {
        // Naming `tls` would otherwise move the default port to 587.
        let port = url.port().or(tls.is_none().then_some(SMTP_PORT));
        url.set_port(port).ok();
        url.set_query(Some("tls=required"));
    }
    url
}

/// With its domain in punycode, which a mail server takes without SMTPUTF8.
fn in_ascii(address: Address) -> anyhow::Result<Address> {
    if address.domain().is_ascii() {
        return Ok(address);
    }
    Ok(Address::new(address.user(), Host::parse(address.domain())?.to_string())?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mail_that_leaves_this_machine_is_encrypted() {
        let after = |url: &str| encrypted(url.parse().unwrap()).to_string();
        for (written, used) in [
            ("smtp://ann:pw@mail.example", "smtp://ann:pw@mail.example:25?tls=required"),
            ("smtp://192.0.2.1:2525/me", "smtp://192.0.2.1:2525/me?tls=required"),
            ("smtp://localhost.example", "smtp://localhost.example:25?tls=required"),
            ("smtp://ann:pw@relay?tls=opportunistic", "smtp://ann:pw@relay?tls=required"),
        ] {
            assert_eq!(after(written), used);
        }
        for url in [
            "smtp://ann:pw@LocalHost",
            "smtp://ann:pw@127.0.0.1:2525",
            "smtp://[::1]",
            "smtp://relay?tls=opportunistic",
            "smtp://ann:pw@mail.example?tls=required",
            "smtps://ann:pw@mail.example",
        ] {
            assert_eq!(after(url), url);
        }
    }
}
