//! Bindings generated from the WIT. Each role has its own world, so that a component may export any set of roles.

pub use base::{
    Base,
    noderoll::plugin::{http, log, types},
};
pub use discovery_world::DiscoveryPlugin;
pub use hook_world::HookPlugin;
pub use launcher_world::{LauncherPlugin, exports::noderoll::plugin::launcher};
pub use policy_world::{PolicyPlugin, exports::noderoll::plugin::policy};
pub use provider_world::{ProviderPlugin, exports::noderoll::plugin::provider};
pub use validator_world::ValidatorPlugin;

mod base {
    wasmtime::component::bindgen!({
        world: "base",
        imports: { "noderoll:plugin/http.send": async | trappable, default: trappable },
        exports: { default: async },
    });
}

macro_rules! role_world {
    ($module:ident, $world:tt) => {
        mod $module {
            wasmtime::component::bindgen!({
                world: $world,
                exports: { default: async },
                with: {
                    "noderoll:plugin/types": crate::plugin::bindings::types,
                    "noderoll:plugin/http": crate::plugin::bindings::http,
                    "noderoll:plugin/log": crate::plugin::bindings::log,
                },
            });
        }
    };
}

role_world!(provider_world, "provider-plugin");
role_world!(launcher_world, "launcher-plugin");
role_world!(discovery_world, "discovery-plugin");
role_world!(policy_world, "policy-plugin");
role_world!(validator_world, "validator-plugin");
role_world!(hook_world, "hook-plugin");
