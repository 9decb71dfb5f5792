//! What `--record` and `--replay` do with a plugin's requests.

use std::{path::PathBuf, sync::Arc};

use super::args::Args;
use crate::{
    cli::exit::{Code, Exit},
    conformance::recording::{Recorder, Recording, Replayer},
    egress::Interceptor,
};

pub struct Exchanges {
    /// The operations' IDs come from it, so that a replay has those of its recording.
    pub seed: u32,
    mode: Mode,
}

enum Mode {
    Live,
    Record(Arc<Recorder>, PathBuf),
    Replay(Arc<Replayer>),
}

impl Exchanges {
    pub fn open(args: &Args) -> Result<Self, Exit> {
        let seed = fastrand::u32(..);
        match (&args.record, &args.replay) {
            (Some(path), _) if path.exists() && Recording::read(path).is_err() => {
                let exit = Exit::new(Code::BadInput, format!("{} exists, and is not a recording", path.display()));
                Err(exit.advise("name another file for --record"))
            }
            (Some(path), _) => Ok(Self { seed, mode: Mode::Record(Arc::new(Recorder::new(seed)), path.clone()) }),
            (_, Some(path)) => {
                let unreadable = |error| {
                    let exit = Exit::new(Code::BadInput, format!("cannot replay {}: {error}", path.display()));
                    exit.advise("name a file that --record has written")
                };
                let recording = Recording::read(path).map_err(unreadable)?;
                Ok(Self { seed: recording.seed, mode: Mode::Replay(Arc::new(Replayer::new(recording))) })
            }
            _ => Ok(Self { seed, mode: Mode::Live }),
        }
    }

    pub fn interceptor(&self) -> Option<Arc<dyn Interceptor>> {
        match &self.mode {
            Mode::Live => None,
            Mode::Record(recorder, _) => Some(recorder.clone()),
            Mode::Replay(replayer) => Some(replayer.clone()),
        }
    }

    pub fn is_replay(&self) -> bool {
        matches!(self.mode, Mode::Replay(_))
    }

    pub fn save(&self) -> Result<(), Exit> {
        let Mode::Record(recorder, path) = &self.mode else { return Ok(()) };
        recorder
            .save(path)
            .map_err(|error| Exit::new(Code::Failed, format!("cannot write {}: {error}", path.display())))
    }
}
