//! The progress of a whole fleet: on a terminal one bar for each cluster in flight, and elsewhere one line for each event.

use console::style;
use derive_more::Display;
use indicatif::{MultiProgress, ProgressBar};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    cli::{
        exit::Exit,
        run_output::{RunOutput, summary_event},
        terminal::{self, Format, sanitize},
        view::{lines, live, plan, screen, status, widgets::count},
    },
    model::{Event, History, Phase, Plan, PoolStatus, Severity, Timestamp},
    planner::Goal,
    runner::EventSink,
};

#[derive(Display, Serialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum FleetEvent {
    #[display("waiting for `noderoll approve -f FILE`")]
    WaveAwaitingApproval,
    #[display("approved by {by}")]
    WaveApproved { by: String },
    #[display("started, with {} to roll", count(*clusters as u32, "cluster"))]
    WaveStarted { clusters: usize },
    #[display("soaking, until {until:.0}")]
    WaveSoaking { until: Timestamp },
    #[display("passed")]
    WavePassed,
    #[display("paused by {by}: waiting for `noderoll resume -f FILE`")]
    ClusterPaused { by: String },
    #[display("no further cluster starts until this one can be read: {error}")]
    ClusterUnreachable { error: String },
    #[display("waiting until the clusters in flight can be reached")]
    ClusterHeldBack,
    #[display("started")]
    ClusterStarted,
    #[display("{}", error.as_ref().map_or("done".to_owned(), |error| format!("not done: {error}")))]
    ClusterEnded { error: Option<String> },
}

#[derive(Clone)]
pub struct FleetOutput {
    format: Format,
    /// `None` unless progress goes to a terminal.
    screen: Option<MultiProgress>,
}

/// The output of one cluster's run or soak. Its bar goes when the last clone does.
#[derive(Clone)]
pub struct ClusterOutput {
    fleet: FleetOutput,
    wave: String,
    cluster: String,
    bar: Option<ProgressBar>,
}

impl FleetOutput {
    pub fn new(format: Format) -> Self {
        let is_live = format == Format::Text && screen::is_live();
        let screen = is_live.then(|| MultiProgress::with_draw_target(screen::draw_target()));
        Self { format, screen }
    }

    pub fn for_cluster(&self, wave: &str, cluster: &str) -> ClusterOutput {
        let bar = self.screen.as_ref().map(|screen| live::new_bar(screen, usize::MAX));
        bar.iter().for_each(|bar| bar.set_prefix(sanitize(&format!("{wave} {cluster}"))));
        ClusterOutput { fleet: self.clone(), wave: wave.to_owned(), cluster: cluster.to_owned(), bar }
    }

    pub fn about_wave(&self, wave: &str, event: &FleetEvent) {
        self.print(
            wave,
            None,
            timed(event),
            &style(format!("wave {wave}: {}", sanitize(&event.to_string()))).bold().for_stderr().to_string(),
        );
    }

    pub fn about_cluster(&self, wave: &str, cluster: &str, event: &FleetEvent) {
        self.print(wave, Some(cluster), timed(event), &sanitize(&format!("{cluster}: {event}")));
    }

    fn print(&self, wave: &str, cluster: Option<&str>, mut event: Value, line: &str) {
        match (self.format, &self.screen) {
            (Format::Json, _) => {
                (event["wave"], event["cluster"]) = (wave.into(), cluster.into());
                terminal::print_json_line(&event);
            }
            (Format::Text, Some(screen)) => live::print_above(screen, Timestamp::now(), line),
            (Format::Text, None) => terminal::eprint(&format!("{:.0} {line}", Timestamp::now())),
        }
    }
}

fn timed(event: &FleetEvent) -> Value {
    let mut fields = json!(event);
    fields["time"] = json!(Timestamp::now());
    fields
}

impl ClusterOutput {
    /// Reports the start of a run, and its end.
    pub async fn frame(&self, run: impl Future<Output = Result<(), Exit>>) -> Result<(), Exit> {
        self.fleet.about_cluster(&self.wave, &self.cluster, &FleetEvent::ClusterStarted);
        let outcome = run.await;
        let error = outcome.as_ref().err().map(Exit::message);
        self.fleet.about_cluster(&self.wave, &self.cluster, &FleetEvent::ClusterEnded { error });
        outcome
    }

    fn print_if_json(&self, event: impl FnOnce() -> Value) {
        if self.fleet.format == Format::Json {
            self.fleet.print(&self.wave, Some(&self.cluster), event(), "");
        }
    }
}

impl RunOutput for ClusterOutput {
    /// The fleet's plan has been shown. In text, only a blocker is news.
    fn show_plan(&self, plan: &Plan, _: Goal, _: bool) {
        self.print_if_json(|| json!({"time": plan.time, "event": "planned", "plan": plan}));
        let blockers =
            plan.concerns.iter().filter(|it| it.severity == Severity::Blocker && self.fleet.format == Format::Text);
        for blocker in blockers {
            let line = format!("{}: {}", sanitize(&self.cluster), plan::concern(blocker));
            self.fleet.print(&self.wave, Some(&self.cluster), Value::Null, &line);
        }
    }

    fn sink(&self) -> Box<dyn EventSink> {
        Box::new(self.clone())
    }

    fn show_results(&self, _: &[PoolStatus], history: &History) {
        self.print_if_json(|| summary_event(history));
    }

    fn say(&self, text: &str) {
        let line = sanitize(&format!("{}: {text}", self.cluster));
        match self.fleet.format {
            Format::Text => self.fleet.print(&self.wave, Some(&self.cluster), Value::Null, &line),
            Format::Json => terminal::eprint(&line),
        }
    }
}

impl EventSink for ClusterOutput {
    fn event(&mut self, event: &Event) {
        if self.bar.is_none() || event.what.is_milestone() {
            let line = format!("{} {}", sanitize(&self.cluster), lines::line(event));
            self.fleet.print(&self.wave, Some(&self.cluster), json!(event), &line);
        }
    }

    fn progress(&mut self, pools: &[PoolStatus]) {
        let Some(bar) = &self.bar else { return };
        let (size, done) =
            (pools.iter().map(|pool| u64::from(pool.size)).sum::<u64>(), pools.iter().map(live::done).sum::<u64>());
        bar.update(|state| {
            state.set_len(size);
            state.set_pos(done);
        });
        let open = || pools.iter().filter(|pool| !pool.phase.has_ended());
        let Some(pool) = open().find(|pool| pool.phase != Phase::Pending).or(open().next()) else { return };
        let wait =
            open().find_map(PoolStatus::first_wait).map(|wait| format!("\n{}", live::fitted(&format!("    {wait}"))));
        bar.set_message(format!("{} {}{}", sanitize(&pool.name), status::phase(pool), wait.unwrap_or_default()));
    }
}
