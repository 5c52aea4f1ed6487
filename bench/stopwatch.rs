//! Times processes for the benchmark, since spawning from Node costs as much as what is timed.
//! Each line of input is a request, answered with a line that holds milliseconds.

use std::{
    collections::HashMap,
    fs::File,
    io::Read,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use serde::Deserialize;

#[derive(Deserialize)]
struct Program {
    argv: Vec<String>,
    env: HashMap<String, String>,
    stdin: Option<String>,
}

#[derive(Deserialize)]
struct Request {
    run: Program,
    /// Started first, and given this many milliseconds to block. The clock stops at its first output.
    watcher: Option<(Program, u64)>,
}

impl Program {
    fn command(&self) -> std::io::Result<Command> {
        let mut command = Command::new(&self.argv[0]);
        let stdin = self
            .stdin
            .as_ref()
            .map(File::open)
            .transpose()?
            .map_or(Stdio::null(), Stdio::from);
        command
            .args(&self.argv[1..])
            .env_clear()
            .envs(&self.env)
            .stdin(stdin)
            .stdout(Stdio::piped());
        Ok(command)
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    for line in std::io::stdin().lines() {
        let Request { run, watcher } = serde_json::from_str(&line?)?;
        let (mut children, mut command) = (Vec::new(), run.command()?);
        if let Some((watcher, settle)) = &watcher {
            children.push(watcher.command()?.spawn()?);
            std::thread::sleep(Duration::from_millis(*settle));
        }
        let start = Instant::now();
        children.push(command.spawn()?);
        let mut woken = None;
        if let Some(output) = children[0].stdout.as_mut().filter(|_| watcher.is_some()) {
            output.read_exact(&mut [0])?;
            woken = Some(start.elapsed());
        }
        for child in children {
            if !child.wait_with_output()?.status.success() {
                return Err(format!("{:?} failed", run.argv).into());
            }
        }
        println!(
            "{}",
            woken.unwrap_or(start.elapsed()).as_secs_f64() * 1000.0
        );
    }
    Ok(())
}
