//! The command line.

mod serve;
mod sources;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::config::StartError;
use sources::Sources;

/// An HTTP and WebSocket gateway to pub/sub.
#[derive(Parser)]
#[command(name = "fanwire", version, args_conflicts_with_subcommands = true)]
struct CommandLine {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    sources: Sources,
}

#[derive(Subcommand)]
enum Command {
    /// Run the gateway (the default)
    Serve(Sources),
}

/// Why a command failed.
#[derive(Debug, thiserror::Error)]
enum Failure {
    /// What was asked is wrong, and asking again will not help. Exit code 2.
    #[error("{0}")]
    Usage(String),
    /// Exit code 1.
    #[error("{0}")]
    Other(String),
}

impl From<StartError> for Failure {
    fn from(error: StartError) -> Self {
        match error {
            StartError::Settings(message) => Self::Usage(message),
            other => Self::Other(other.to_string()),
        }
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::Other(error.to_string())
    }
}

/// Runs the `fanwire` command with this process's arguments and environment.
pub fn run_command_line() -> ExitCode {
    let CommandLine { command, sources } = CommandLine::parse();
    let outcome = match command.unwrap_or(Command::Serve(sources)) {
        Command::Serve(sources) => serve::run(sources),
    };
    let Err(failure) = outcome else {
        return ExitCode::SUCCESS;
    };
    eprintln!("fanwire: {failure}");
    match failure {
        Failure::Usage(_) => ExitCode::from(2),
        Failure::Other(_) => ExitCode::FAILURE,
    }
}
