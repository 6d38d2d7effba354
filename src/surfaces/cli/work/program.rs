//! Running the seller's program once.

use std::{io, process::Stdio};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use serde_json::{Map, Value};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::Command,
};

use crate::{
    operations::{BODY_BYTES_MAX, parse_body},
    surfaces::cli::remote::Remote,
};

/// A failure's reason ends with this much of the program's standard error.
const REASON_BYTES_MAX: usize = 2_000;

pub struct Ran {
    pub printed: Map<String, Value>,
    pub failure: Option<String>,
}

/// A program's own process group: Ctrl-C does not reach it, and all that it started ends with it.
struct Group(Option<u32>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0.and_then(|id| i32::try_from(id).ok()) {
            killpg(Pid::from_raw(leader), Signal::SIGKILL).ok();
        }
    }
}

/// An error means that it never started. Dropping the future kills it.
pub async fn run(command: &[String], item: &str, remote: &Remote) -> io::Result<Ran> {
    let mut child = (Command::new(&command[0]).args(&command[1..]).process_group(0))
        .env("JOBLEDGER_URL", &remote.url)
        .envs(remote.key.iter().map(|key| ("JOBLEDGER_KEY", key)))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let group = Group(child.id());
    let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let feed = async {
        // A program need not read its item.
        stdin?.write_all(format!("{item}\n").as_bytes()).await.ok()
    };
    let listen = async {
        let mut bytes = Vec::new();
        stdout?.take(BODY_BYTES_MAX as u64 + 1).read_to_end(&mut bytes).await.ok()?;
        Some(bytes).filter(|bytes| bytes.len() <= BODY_BYTES_MAX)
    };
    // Ending the group closes the pipes that anything left in the background still holds.
    let wait = async move {
        let _until_it_exits = group;
        child.wait().await
    };
    let (_, output, complaints, status) = tokio::join!(feed, listen, relay(stderr), wait);

    let too_long = || format!("The program printed over {} MiB.", BODY_BYTES_MAX >> 20);
    let Some(output) = output else {
        return Ok(Ran { printed: Map::new(), failure: Some(too_long()) });
    };
    let printed = parse_body(&output);
    let failure = match (status, &printed) {
        (Err(error), _) => Some(format!("The program was lost: {error}")),
        (Ok(status), _) if !status.success() => {
            Some(format!("The program ended with {status}. {}", complaints.trim()))
        }
        (_, Err(why)) => Some(format!("The program printed no JSON object. {}", why.reason())),
        _ => None,
    };
    Ok(Ran { printed: printed.unwrap_or_default(), failure })
}

/// Copies a program's standard error to ours, and gives the end of it.
async fn relay(pipe: Option<impl AsyncRead + Unpin>) -> String {
    let Some(mut pipe) = pipe else { return String::new() };
    let (mut end, mut chunk) = (Vec::new(), [0; 4096]);
    while let Ok(count @ 1..) = pipe.read(&mut chunk).await {
        io::Write::write_all(&mut io::stderr(), &chunk[..count]).ok();
        end.extend_from_slice(&chunk[..count]);
        end.drain(..end.len().saturating_sub(REASON_BYTES_MAX));
    }
    String::from_utf8_lossy(&end).into()
}
