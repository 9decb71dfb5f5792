//! The exit code and error messages of a command that did not succeed.

use std::{io, process::ExitCode};

use itertools::Itertools;
use miette::{MietteDiagnostic, MietteHandlerOpts, Report, Severity};
use serde_json::json;

use super::terminal::{self, Format};
use crate::{
    assembly,
    model::{self, ApiErrorKind, ClusterError, Failure, Plan, Timestamp},
    planner::PreflightError,
    runner::RunError,
    spec::{File, SpecError},
};

/// `rollout` is the argument of `abort`: a name, or `-f FILE`.
pub fn resume_or_abort_hint(rollout: &str) -> String {
    format!("the same command continues from here, and `noderoll abort {rollout}` undoes the temporary changes")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Code {
    Failed = 1,
    BadInput = 2,
    Held = 3,
    Stopped = 4,
    HasWork = 5,
}

pub struct Exit {
    code: Code,
    problems: Vec<Problem>,
}

enum Problem {
    InFile(SpecError),
    Plain(Box<MietteDiagnostic>),
}

impl Exit {
    pub fn new(code: Code, message: impl ToString) -> Self {
        let severity = if code == Code::Stopped { Severity::Warning } else { Severity::Error };
        let diagnostic = MietteDiagnostic::new(terminal::sanitize(&message.to_string())).with_severity(severity);
        Self { code, problems: vec![Problem::Plain(Box::new(diagnostic))] }
    }

    pub fn quiet(code: Code) -> Self {
        Self { code, problems: Vec::new() }
    }

    /// All its problems on one line.
    pub fn message(&self) -> String {
        self.errors().map(|(message, _)| message).join("; ")
    }

    pub fn message_with_remedies(&self) -> String {
        self.errors().flat_map(|(message, remedy)| [Some(message), remedy.map(str::to_owned)]).flatten().join("; ")
    }

    pub fn hint(mut self, hint: impl Into<Option<String>>) -> Self {
        if let Some(Problem::Plain(diagnostic)) = self.problems.last_mut() {
            diagnostic.help = hint.into().map(|hint| hint.lines().map(terminal::sanitize).join("\n"));
        }
        self
    }

    pub fn advise(self, hint: &str) -> Self {
        self.hint(hint.to_owned())
    }

    /// Says in each problem which cluster of a fleet it is about.
    pub fn in_cluster(mut self, name: &str) -> Self {
        for problem in &mut self.problems {
            let (message, help) = match problem {
                Problem::InFile(error) => (error.to_string(), error.hint().map(str::to_owned)),
                Problem::Plain(diagnostic) => (diagnostic.message.clone(), diagnostic.help.clone()),
            };
            let severity = if let Problem::Plain(diagnostic) = problem { diagnostic.severity } else { None };
            let message = terminal::sanitize(&format!("cluster {name}: {message}"));
            *problem = Problem::Plain(Box::new(MietteDiagnostic { help, severity, ..MietteDiagnostic::new(message) }));
        }
        self
    }

    /// Joins the exits, if there are any, under the lowest code, which is the most serious.
    pub fn all(exits: impl IntoIterator<Item = Self>) -> Result<(), Self> {
        let joined =
            exits.into_iter().reduce(|first, next| Self { code: first.code.min(next.code), ..first.and(next) });
        joined.map_or(Ok(()), Err)
    }

    pub fn with_code(self, code: Code) -> Self {
        Self { code, ..self }
    }

    pub fn unless_blocked(plan: &Plan) -> Result<(), Self> {
        let blockers: Vec<_> =
            plan.concerns.iter().filter(|concern| concern.severity == model::Severity::Blocker).collect();
        let Some(first) = blockers.first() else { return Ok(()) };
        let more = if blockers.len() > 1 { format!(", and by {} more", blockers.len() - 1) } else { String::new() };
        Err(Self::new(Code::Failed, format!("the rollout is blocked by `{}`{more}; nothing was changed", first.code)))
    }

    pub fn code(&self) -> Code {
        self.code
    }

    /// Appends the other's problems, and keeps this exit code.
    pub fn and(mut self, other: Self) -> Self {
        self.problems.extend(other.problems);
        self
    }

    pub fn stopped(why: impl ToString) -> Self {
        Self::new(Code::Stopped, why).hint(resume_or_abort_hint("-f FILE"))
    }

    pub fn at_max_duration() -> Self {
        Self::new(Code::Stopped, "stopped at --max-duration").advise("the same command continues from here")
    }

    pub fn stopped_before_a_change() -> Self {
        Self::new(Code::Stopped, "stopped before anything was changed")
    }

    /// Returns an exit that lists the failures, if there are any. The pool is `None` for `noderoll drain`.
    pub fn failures<'a>(failures: impl Iterator<Item = (Option<&'a str>, &'a Failure)>) -> Option<Self> {
        let exits = failures.map(|(pool, failure)| {
            let pool = pool.map(|pool| format!("pool {pool}, ")).unwrap_or_default();
            Self::new(Code::Failed, format!("{pool}{failure}")).hint(failure.remedy.clone())
        });
        let problems = exits.flat_map(|exit| exit.problems).collect_vec();
        (!problems.is_empty()).then_some(Self { code: Code::Failed, problems })
    }

    /// Converts a run's error. One that the file caused is shown at its line in the file.
    pub fn of_run(error: RunError, file: &File) -> Self {
        match (assembly::blame(file, &error), error) {
            (Some(in_file), _) => in_file.into(),
            (None, RunError::Preflight(PreflightError::InputError(it))) => {
                Self::new(Code::BadInput, it.message).hint(it.hint)
            }
            (None, error) => error.into(),
        }
    }

    /// With JSON output, prints the final `exited` event, however the command ended. Returns `outcome` unchanged.
    pub fn emit_event(outcome: Result<(), Self>, format: Format) -> Result<(), Self> {
        Self::emit_event_at(Timestamp::now(), outcome, format)
    }

    pub fn emit_event_at(time: Timestamp, outcome: Result<(), Self>, format: Format) -> Result<(), Self> {
        let exit = outcome.as_ref().err();
        let errors = exit.into_iter().flat_map(Self::errors);
        let errors = errors.map(|(message, remedy)| json!({"message": message, "remedy": remedy})).collect_vec();
        if format == Format::Json {
            let code = exit.map_or(0, |exit| exit.code as u8);
            terminal::print_json_line(&json!({"time": time, "event": "exited", "code": code, "errors": errors}));
        }
        outcome
    }

    /// Logs the problems, so that `report` does not print them. This is for a command whose output is its log.
    pub fn logged(self) -> Self {
        self.errors().for_each(|(message, remedy)| tracing::error!(remedy, "{message}"));
        Self { problems: Vec::new(), ..self }
    }

    /// Returns each problem's message and remedy.
    fn errors(&self) -> impl Iterator<Item = (String, Option<&str>)> {
        self.problems.iter().map(|problem| match problem {
            Problem::InFile(error) => (error.to_string(), error.hint()),
            Problem::Plain(diagnostic) => (diagnostic.to_string(), diagnostic.help.as_deref()),
        })
    }

    pub fn report(self) -> ExitCode {
        // Fails only if a hook is set already.
        let _ = miette::set_hook(Box::new(|_| {
            let is_terminal = console::user_attended_stderr();
            Box::new(MietteHandlerOpts::new().force_graphical(true).wrap_lines(is_terminal).break_words(false).build())
        }));
        for problem in self.problems {
            let report = match problem {
                Problem::InFile(error) => Report::new(error),
                Problem::Plain(diagnostic) => Report::new(*diagnostic),
            };
            terminal::eprint(format!("{report:?}").trim_end());
        }
        ExitCode::from(self.code as u8)
    }
}

impl From<SpecError> for Exit {
    fn from(error: SpecError) -> Self {
        Self { code: Code::BadInput, problems: vec![Problem::InFile(error)] }
    }
}

impl From<ClusterError> for Exit {
    fn from(error: ClusterError) -> Self {
        let remedy = error.remedy();
        Self::new(if error.kind == ApiErrorKind::Invalid { Code::BadInput } else { Code::Failed }, error).hint(remedy)
    }
}

impl From<io::Error> for Exit {
    fn from(error: io::Error) -> Self {
        Self::new(Code::Failed, error)
    }
}

impl From<RunError> for Exit {
    fn from(error: RunError) -> Self {
        match error {
            RunError::Held { .. } => Self::new(Code::Held, error)
                .advise("follow it with `noderoll status -f FILE --watch`, or stop it first"),
            RunError::LeaseLost { .. } | RunError::HandedOver { .. } | RunError::FleetEnded(_) => {
                Self::new(Code::Held, error).advise("`noderoll status -f FILE` shows where the rollout stands")
            }
            RunError::NoNamespace(_) => {
                Self::new(Code::BadInput, error).advise("create it, or name another with --state-namespace")
            }
            RunError::PreviousTargetLost { .. } => Self::new(Code::Failed, error).advise(
                "`noderoll abort -f FILE` cancels a rollback that has begun; then apply the earlier template or target",
            ),
            RunError::PreviousTargetsForbidden { .. } => Self::new(Code::Failed, error)
                .advise("run this again once the rollback has finished, or with credentials that may get that Secret"),
            RunError::Cluster(error) => Self::from(error).with_code(Code::Failed),
            RunError::Interrupted => Self::stopped(error),
            RunError::ApiServerTimeout { .. } | RunError::RecordConflict => {
                Self::new(Code::Failed, error).advise("run it again to continue")
            }
            _ => Self::new(Code::Failed, error),
        }
    }
}
