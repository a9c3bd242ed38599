/// Makes a [`Policy`](crate::Policy) the crate's WebAssembly module.
///
/// The type must implement `serde::Deserialize`: its fields are its settings. The module takes its
/// name, version and description from the crate's `Cargo.toml`.
#[macro_export]
macro_rules! export {
    ($policy:ty) => {
        // Natively there is nothing to export, but the type is checked and counts as used.
        #[cfg(not(target_arch = "wasm32"))]
        const _: fn(&$crate::Round) -> ::std::result::Result<$policy, ::std::string::String> =
            $crate::guest::configure::<$policy>;

        // The names are unique because a crate exports one policy.
        #[cfg(target_arch = "wasm32")]
        #[allow(unsafe_code)]
        const _: () = {
            use $crate::abi::{Ranked, Span};
            use $crate::guest::{self, exports};

            const MANIFEST: &str = concat!(
                "abi=2\0name=",
                env!("CARGO_PKG_NAME"),
                "\0version=",
                env!("CARGO_PKG_VERSION"),
                "\0description=",
                env!("CARGO_PKG_DESCRIPTION"),
                "\0",
            );

            #[unsafe(link_section = "proffer.manifest")]
            static SECTION: [u8; MANIFEST.len()] = guest::section(MANIFEST);

            static INSTANCE: exports::Instance<$policy> = exports::Instance::new();

            #[unsafe(no_mangle)]
            extern "C" fn proffer_describe() -> u32 {
                exports::describe(|| $crate::__describe!($policy))
            }

            #[unsafe(no_mangle)]
            extern "C" fn proffer_begin(round: u32) {
                INSTANCE.begin(round);
            }

            #[unsafe(no_mangle)]
            extern "C" fn proffer_rank_agents(address: u32, len: u32, ranks: u32) {
                INSTANCE.rank(Ranked::Agents, Span { address, len }, ranks);
            }

            #[unsafe(no_mangle)]
            extern "C" fn proffer_rank_roles(address: u32, len: u32, ranks: u32) {
                INSTANCE.rank(Ranked::Roles, Span { address, len }, ranks);
            }

            #[unsafe(no_mangle)]
            extern "C" fn proffer_rank_frameworks(address: u32, len: u32, ranks: u32) {
                INSTANCE.rank(Ranked::Frameworks, Span { address, len }, ranks);
            }

            #[unsafe(no_mangle)]
            extern "C" fn proffer_rank_placements(address: u32, len: u32, ranks: u32) {
                INSTANCE.rank(Ranked::Placements, Span { address, len }, ranks);
            }

            #[unsafe(no_mangle)]
            extern "C" fn proffer_classify_agents(address: u32, len: u32, classes: u32) {
                INSTANCE.classify(Ranked::AgentClasses, Span { address, len }, classes);
            }

            #[unsafe(no_mangle)]
            extern "C" fn proffer_classify_frameworks(address: u32, len: u32, classes: u32) {
                INSTANCE.classify(Ranked::FrameworkClasses, Span { address, len }, classes);
            }

            #[unsafe(no_mangle)]
            extern "C" fn proffer_claim(address: u32, len: u32, claims: u32) {
                INSTANCE.rank(Ranked::Claims, Span { address, len }, claims);
            }

            #[unsafe(no_mangle)]
            extern "C" fn proffer_rank_victims(address: u32, len: u32, ranks: u32) {
                INSTANCE.rank(Ranked::Victims, Span { address, len }, ranks);
            }

            #[unsafe(no_mangle)]
            extern "C" fn proffer_remember(plan: u32) {
                INSTANCE.remember(plan);
            }

            #[unsafe(no_mangle)]
            extern "C" fn proffer_filter(address: u32, len: u32, verdict: u32) -> u32 {
                INSTANCE.filter(Span { address, len }, verdict)
            }
        };
    };
}

/// Declares a policy's struct with a default beside each setting.
///
/// `proffer policy check` then shows each default and doc comment to operators. A field marked
/// `#[serde(skip)]` is no setting: use that for a [`Memo`](crate::Memo) or a [`State`](crate::State).
///
/// ```
/// proffer_sdk::settings! {
///     /// Offers an agent only while it has enough memory free.
///     struct NeedsMemory {
///         /// The least memory worth offering, in MB.
///         min_mem: f64 = 512.0,
///     }
/// }
///
/// assert_eq!(NeedsMemory::default().min_mem, 512.0);
/// ```
#[macro_export]
macro_rules! settings {
    (
        $(#[$meta:meta])*
        $visibility:vis struct $name:ident {
            $(
                $(#[doc = $doc:literal])*
                $(#[serde($($serde:tt)*)])?
                $seen:vis $field:ident: $type:ty = $default:expr
            ),* $(,)?
        }
    ) => {
        $(#[$meta])*
        #[derive($crate::guest::serde::Deserialize, $crate::guest::serde::Serialize)]
        #[serde(crate = "proffer_sdk::guest::serde", default)]
        $visibility struct $name {
            $($(#[doc = $doc])* $(#[serde($($serde)*)])? $seen $field: $type,)*
        }

        impl ::std::default::Default for $name {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }

        impl $crate::guest::describe::Documented for $name {
            const DESCRIPTIONS: &[(&str, &str)] = &[$((stringify!($field), concat!($($doc),*))),*];
        }
    };
}

/// Writes a line to the master's log, formatted as by `format!`.
///
/// The master keeps only the first few lines of a round, but formatting the rest still costs fuel.
///
/// ```
/// proffer_sdk::log!("passing over {}", "spark");
/// ```
#[macro_export]
macro_rules! log {
    ($($argument:tt)+) => {
        $crate::guest::log(&::std::format!($($argument)+))
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __describe {
    ($policy:ty) => {{
        use $crate::guest::describe::*;
        let optional = Optional::<$policy>(::std::marker::PhantomData);
        describe::<$policy>((&optional).defaults(), (&optional).descriptions())
    }};
}
