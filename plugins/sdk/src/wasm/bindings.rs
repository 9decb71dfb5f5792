//! Generated bindings, one world for each export, so that a plugin can have any set of them.
#![allow(unsafe_code, missing_docs, clippy::all)]

pub mod about {
    wit_bindgen::generate!({
        world: "base",
        path: "wit",
        generate_unused_types: true,
        pub_export_macro: true,
        export_macro_name: "export_about",
    });
}

macro_rules! role {
    ($module:ident, $export:literal, $world:literal) => {
        pub mod $module {
            wit_bindgen::generate!({
                inline: $world,
                path: "wit",
                with: { "noderoll:plugin/types@1.1.0": crate::wasm::bindings::types },
                pub_export_macro: true,
                export_macro_name: $export,
            });
        }
    };
}

role!(
    provider,
    "export_provider",
    "package noderoll:sdk;
     world provider { export noderoll:plugin/provider@1.1.0; export noderoll:plugin/launcher@1.1.0; }"
);
role!(
    discovery,
    "export_discovery",
    "package noderoll:sdk; world discovery { export noderoll:plugin/discovery@1.1.0; }"
);
role!(policy, "export_policy", "package noderoll:sdk; world policy { export noderoll:plugin/policy@1.1.0; }");
role!(
    validator,
    "export_validator",
    "package noderoll:sdk; world validator { export noderoll:plugin/validator@1.1.0; }"
);
role!(hook, "export_hook", "package noderoll:sdk; world hook { export noderoll:plugin/hook@1.1.0; }");

pub use about::noderoll::plugin::{http, log, types};

#[doc(hidden)]
#[macro_export]
macro_rules! export_interface {
    (About, $c:ident) => { $crate::wasm::bindings::about::export_about!($c with_types_in $crate::wasm::bindings::about); };
    (Provider, $c:ident) => { $crate::wasm::bindings::provider::export_provider!($c with_types_in $crate::wasm::bindings::provider); };
    (Discovery, $c:ident) => { $crate::wasm::bindings::discovery::export_discovery!($c with_types_in $crate::wasm::bindings::discovery); };
    (Policy, $c:ident) => { $crate::wasm::bindings::policy::export_policy!($c with_types_in $crate::wasm::bindings::policy); };
    (Validator, $c:ident) => { $crate::wasm::bindings::validator::export_validator!($c with_types_in $crate::wasm::bindings::validator); };
    (Hook, $c:ident) => { $crate::wasm::bindings::hook::export_hook!($c with_types_in $crate::wasm::bindings::hook); };
}
