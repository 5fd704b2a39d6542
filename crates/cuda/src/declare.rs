//! Declares constants and structures so that the tests can hold each one against NVIDIA's headers.

/// Declares constants, grouped by type.
macro_rules! constants {
    ($($type:ty { $($name:ident = $value:expr,)* })*) => {
        $($(pub const $name: $type = $value;)*)*

        #[cfg(test)]
        pub(crate) const CONSTANTS: &[(&str, i128)] =
            &[$($((stringify!($name), $name as i128),)*)*];
    };
}

/// Declares result codes, and a function that names them.
macro_rules! result_codes {
    ($type:ty, $namer:ident { $($name:ident = $value:literal,)* }) => {
        $(pub const $name: $type = $value;)*

        /// The name of a result code, if it is one that Kerf knows.
        pub const fn $namer(code: $type) -> Option<&'static core::ffi::CStr> {
            match code {
                $($name => Some(const {
                    $crate::declare::c_string(concat!(stringify!($name), "\0"))
                }),)*
                _ => None,
            }
        }

        #[cfg(test)]
        pub(crate) const RESULT_CODES: &[(&str, i128)] = &[$((stringify!($name), $value),)*];
    };
}

/// Declares C structures.
macro_rules! structures {
    ($($(#[$meta:meta])* $name:ident { $($field:ident: $type:ty,)* })*) => {
        $(
            $(#[$meta])*
            #[derive(Clone, Copy, Debug)]
            #[repr(C)]
            pub struct $name {
                $(pub $field: $type,)*
            }
        )*

        /// Each structure's name and size, and each field's name, offset and size.
        #[cfg(test)]
        pub(crate) const LAYOUTS: &[$crate::declare::Layout] = &[$((
            stringify!($name),
            size_of::<$name>(),
            &[$((stringify!($field), core::mem::offset_of!($name, $field), size_of::<$type>()),)*],
        ),)*];
    };
}

#[cfg(test)]
pub(crate) type Layout = (&'static str, usize, &'static [(&'static str, usize, usize)]);

/// For constants only: a missing terminator stops the build.
pub(crate) const fn c_string(terminated: &'static str) -> &'static core::ffi::CStr {
    match core::ffi::CStr::from_bytes_with_nul(terminated.as_bytes()) {
        Ok(text) => text,
        Err(_) => panic!("not a C string"),
    }
}
