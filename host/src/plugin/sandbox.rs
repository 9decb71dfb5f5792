//! The wasmtime engine, and the components that it has compiled.

use std::{collections::HashMap, path::PathBuf, pin::pin, thread, time::Duration};

use indicatif::BinaryBytes;
use tokio::sync::Mutex;
use wasmtime::{
    Config, Engine,
    component::{Component, HasSelf, InstancePre, Linker},
};

use super::{
    CompileLimit, ComponentError,
    bindings::Base,
    component_error::run_blocking,
    engine,
    host::State,
    registry::Store,
    source::{Code, Origin},
};
use crate::spec::Source;

/// How often running plugins are made to check their deadline and let other tasks run.
const EPOCH_TICK: Duration = Duration::from_millis(50);
const SLOW_AFTER: Duration = Duration::from_secs(3);
const ABOUT: &str = "noderoll:plugin/about@";

pub struct Sandbox {
    linker: Linker<State>,
    /// Compiled components by digest.
    compiled: Mutex<HashMap<String, InstancePre<State>>>,
    pub(super) store: Store,
    compile_limit: Option<CompileLimit>,
    when_slow: Box<dyn Fn(&str) + Send + Sync>,
}

#[derive(Clone)]
pub struct Compiled {
    pub code: InstancePre<State>,
    pub digest: String,
    pub size: usize,
}

impl Sandbox {
    pub fn new(cache_dir: Option<PathBuf>) -> Self {
        let config = engine::config(cache_dir.as_deref());
        let linker = link(&config).expect("the engine's settings and imports are fixed, and valid");
        spawn_epoch_ticker(linker.engine());
        let (compiled, store) = (Mutex::default(), Store::new(cache_dir));
        Self { linker, compiled, store, compile_limit: None, when_slow: Box::new(|_| {}) }
    }

    pub fn with_compile_limit(self, limit: CompileLimit) -> Self {
        Self { compile_limit: Some(limit), ..self }
    }

    /// Sets a callback that gets a description of any pull or compilation that takes more than a few seconds.
    pub fn when_slow(self, report: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { when_slow: Box::new(report), ..self }
    }

    pub(super) async fn load(&self, origin: &Origin) -> Result<Compiled, ComponentError> {
        self.compile(origin, self.fetch(origin).await?).await
    }

    pub(super) async fn fetch(&self, origin: &Origin) -> Result<Code, ComponentError> {
        match origin.clone() {
            Origin::Builtin { compressed, .. } => Code::decompress(compressed),
            Origin::Source(Source::File(path)) => run_blocking(move || Code::read(&path)).await,
            Origin::Source(Source::Registry(reference)) => {
                self.report_if_slow(format!("pulling {origin}"), self.store.get(&reference)).await
            }
        }
    }

    pub(super) async fn compile(&self, origin: &Origin, code: Code) -> Result<Compiled, ComponentError> {
        let (mut compiled, size, digest) = (self.compiled.lock().await, code.bytes.len(), code.digest.clone());
        if let Some(code) = compiled.get(&digest) {
            return Ok(Compiled { code: code.clone(), digest, size });
        }
        tracing::debug!(size, digest, "loading {origin}");
        let linker = self.linker.clone();
        let work = async {
            if let (Some(limit), Origin::Source(_)) = (&self.compile_limit, origin) {
                limit.check(&code).await?;
            }
            run_blocking(move || compile(&linker, &code.bytes)).await
        };
        let activity =
            format!("compiling {origin} ({:.1}); later runs will find it in the cache", BinaryBytes(size as u64));
        let code = if let Origin::Source(_) = origin { self.report_if_slow(activity, work).await } else { work.await }?;
        compiled.insert(digest.clone(), code.clone());
        Ok(Compiled { code, digest, size })
    }

    async fn report_if_slow<T>(&self, activity: String, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        if let Ok(outcome) = tokio::time::timeout(SLOW_AFTER, &mut work).await {
            return outcome;
        }
        (self.when_slow)(&activity);
        work.await
    }
}

impl Compiled {
    /// The interfaces that it imports, and those that it exports.
    pub fn interfaces(&self) -> (Vec<String>, Vec<String>) {
        let (kind, engine) = (self.code.component().component_type(), self.code.engine());
        let imports = kind.imports(engine).map(|(name, _)| name.to_owned()).collect();
        (imports, kind.exports(engine).map(|(name, _)| name.to_owned()).collect())
    }
}

fn link(config: &Config) -> wasmtime::Result<Linker<State>> {
    let mut linker = Linker::new(&Engine::new(config)?);
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    Base::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state)?;
    Ok(linker)
}

/// Increments the engine's epoch until the engine is dropped. It uses a thread and not a task, because a plugin in a
/// busy loop may be blocking the runtime's only thread.
fn spawn_epoch_ticker(engine: &Engine) {
    let engine = engine.weak();
    thread::spawn(move || {
        while engine.upgrade().inspect(Engine::increment_epoch).is_some() {
            thread::sleep(EPOCH_TICK);
        }
    });
}

fn compile(linker: &Linker<State>, bytes: &[u8]) -> Result<InstancePre<State>, ComponentError> {
    let component = Component::from_binary(linker.engine(), bytes).map_err(|error| {
        ComponentError::new(format!("is not a valid component: {}", error.root_cause()))
            .hint("build or download it again")
    })?;
    check_contract(&component)?;
    linker.instantiate_pre(&component).map_err(|error| {
        ComponentError::new(format!("needs something that noderoll does not offer: {error:#}"))
            .hint("a plugin may import version 1.0 of noderoll:plugin, and WASI 0.2 without wasi:http")
    })
}

fn check_contract(component: &Component) -> Result<(), ComponentError> {
    let (kind, engine) = (component.component_type(), component.engine());
    let versions: Vec<_> = kind.exports(engine).filter_map(|(name, _)| name.strip_prefix(ABOUT)).collect();
    if component.get_export_index(None, format!("{ABOUT}1.1.0").as_str()).is_some() {
        return Ok(());
    }
    Err(match versions.first() {
        Some(version) => {
            ComponentError::new(format!("was built for version {version} of the plugin contract, not for 1.x"))
                .hint("use a build of the plugin that is meant for this version of noderoll")
        }
        None => ComponentError::new("is not a noderoll plugin: it does not export noderoll:plugin/about"),
    })
}
