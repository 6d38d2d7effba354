//! Mail: sign-in links and one-time codes.
//!
//! A mail is plain text, so nothing that a user wrote can become markup. It is sent once, with no
//! queue: what it carries is a short-lived secret, which a person can ask for again.

use std::time::Duration;

use anyhow::Context;
use lettre::{
    AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor,
    message::{Mailbox, header::ContentType},
};
use tokio::{sync::Semaphore, time::timeout};

use crate::rules::{Code, Refusal, Result};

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
    pub fn smtp(url: &str, from: &str) -> anyhow::Result<Self> {
        let transport = AsyncSmtpTransport::<Tokio1Executor>::from_url(url)
            .context("JOBLEDGER_SMTP_URL must be like smtps://user:password@mail.example.com")?;
        let from =
            from.parse().context("JOBLEDGER_MAIL_FROM must be like Acme <no-reply@example.com>")?;
        Ok(Self::Smtp(Box::new(Smtp {
            transport: transport.build(),
            from,
            connections: Semaphore::new(CONNECTIONS_MAX),
            waiting: Semaphore::new(WAITING_MAX),
        })))
    }

    /// Refuses if no mail can be sent, so that a caller need not issue a secret in vain.
    pub fn require_set_up(&self) -> Result {
        let reason = "This server sends no mail: the seller has not set JOBLEDGER_SMTP_URL.";
        match self {
            Self::Off => Err(Refusal::new(Code::NotAllowed, reason)),
            Self::Smtp(_) | Self::Print => Ok(()),
        }
    }

    /// Returns once the mail server has taken the mail.
    pub async fn send(&self, mail: Mail) -> Result {
        let subject = mail.subject.replace(char::is_control, " ");
        match self {
            Self::Smtp(smtp) => smtp.send(Mail { subject, ..mail }).await.map_err(|error| {
                tracing::warn!("cannot send mail: {error:#}");
                Refusal::unavailable("The mail could not be sent. Try again in a moment.")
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
            .to(Mailbox::new(None, mail.to.parse()?))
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
