//! Standard input and output, one message to a line.
//!
//! Each has a thread: a read of standard input cannot be canceled, and a write must not be, or half a
//! line would be left for the next to follow.

use std::{
    fs::File,
    io::{self, BufRead, Read, Write},
    os::fd::AsFd,
    thread::{self, JoinHandle},
};

use tokio::sync::mpsc;

use crate::operations::BODY_BYTES_MAX;

pub struct TooLong;

/// The lines of standard input, until it ends.
pub fn lines() -> mpsc::Receiver<Result<Vec<u8>, TooLong>> {
    let (sender, receiver) = mpsc::channel(1);
    thread::spawn(move || {
        let mut input = io::stdin().lock();
        while let Ok(Some(line)) = read_line(&mut input)
            && sender.blocking_send(line).is_ok()
        {}
    });
    receiver
}

fn read_line(input: &mut impl BufRead) -> io::Result<Option<Result<Vec<u8>, TooLong>>> {
    let mut line = Vec::new();
    input.take(BODY_BYTES_MAX as u64 + 1).read_until(b'\n', &mut line)?;
    if line.len() > BODY_BYTES_MAX && !line.ends_with(b"\n") {
        input.skip_until(b'\n')?;
        return Ok(Some(Err(TooLong)));
    }
    Ok((!line.is_empty()).then_some(Ok(line)))
}

/// The only way left to write to the client.
#[derive(Clone)]
pub struct Output(mpsc::Sender<String>);

impl Output {
    /// Takes standard output for messages, and sends whatever else is printed from now on to standard
    /// error. The thread ends once every clone is dropped and all has been written.
    pub fn take_stdout() -> io::Result<(Self, JoinHandle<()>)> {
        let mut client = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        nix::unistd::dup2_stdout(io::stderr())?;
        let (sender, mut lines) = mpsc::channel::<String>(1);
        let writing = thread::spawn(move || {
            while let Some(line) = lines.blocking_recv()
                && client.write_all(line.as_bytes()).is_ok()
            {}
        });
        Ok((Self(sender), writing))
    }

    pub(super) async fn send(&self, message: &str) {
        // A client that has stopped reading is about to close standard input too.
        self.0.send(format!("{message}\n")).await.ok();
    }
}
