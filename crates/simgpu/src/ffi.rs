//! Turns the arguments of a C call into types that safe code can use.
//!
//! An export converts each argument to whatever its implementation asks for, so the caller's
//! promises are relied on in one place, and a null pointer is refused before anything happens.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::NonNull;

/// A parameter type that can be made from the C type `C`.
pub trait FromC<C>: Sized {
    /// `None` for a null pointer where one is not allowed.
    ///
    /// # Safety
    ///
    /// A pointer must be null, or valid for its type until the call returns.
    unsafe fn from_c(value: C) -> Option<Self>;
}

/// An opaque value that the driver has handed out. Nothing is ever read through it.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
#[repr(transparent)]
pub struct Handle(pub u64);

impl Handle {
    /// The null pointer.
    pub const NULL: Self = Self(0);
}

impl From<*mut c_void> for Handle {
    fn from(pointer: *mut c_void) -> Self {
        Self(pointer as u64)
    }
}

/// Where a call puts a result.
#[derive(Debug)]
pub struct Out<T>(NonNull<T>);

impl<T> Out<T> {
    /// Stores the result. It never fails, and returns a `Result` so that a call can end with it.
    pub fn set<E>(&self, value: T) -> Result<(), E> {
        // SAFETY: `from_c` was promised that it is valid.
        unsafe { self.0.write_unaligned(value) };
        Ok(())
    }

    /// What the caller put there, for a parameter that goes both ways.
    pub fn get(&self) -> T
    where
        T: Copy,
    {
        // SAFETY: `from_c` was promised that it is valid.
        unsafe { self.0.read_unaligned() }
    }

    /// Stores results one after another.
    ///
    /// # Safety
    ///
    /// The caller of the entry point must have promised room for them all.
    pub unsafe fn set_all(&self, values: impl IntoIterator<Item = T>) {
        for (index, value) in values.into_iter().enumerate() {
            // SAFETY: as promised.
            unsafe { self.0.add(index).write_unaligned(value) };
        }
    }
}

impl Out<c_void> {
    /// The same place, for a result whose type another argument decides.
    ///
    /// # Safety
    ///
    /// The caller of the entry point must have promised room for a `T`.
    pub unsafe fn cast<T>(&self) -> Out<T> {
        Out(self.0.cast())
    }
}

impl Out<c_char> {
    /// Stores as much of `text` as fits, terminated, and tells whether that was all.
    ///
    /// # Safety
    ///
    /// The caller of the entry point must have promised room for `room` bytes.
    pub unsafe fn set_text(&self, text: &str, room: usize) -> bool {
        let kept = text.bytes().take(room.saturating_sub(1)).chain([0]).take(room);
        // SAFETY: at most `room` bytes are written.
        unsafe { self.set_all(kept.map(u8::cast_signed)) };
        text.len() < room
    }
}

/// A size as C counts it. The simulator runs only where that is 64 bits.
pub fn size(bytes: u64) -> usize {
    bytes.try_into().unwrap_or(usize::MAX)
}

macro_rules! from_c {
    ($([$($generic:tt)*] $c:ty => $rust:ty, |$value:ident| $convert:expr;)*) => {$(
        impl<$($generic)*> FromC<$c> for $rust {
            unsafe fn from_c($value: $c) -> Option<Self> {
                $convert
            }
        }
    )*};
}

from_c! {
    [T] T => T, |value| Some(value);
    [] usize => u64, |value| Some(value as u64);
    [] *mut c_void => Handle, |value| Some(value.into());
    [] *mut c_void => u64, |value| Some(value as u64);
    [] *const c_void => u64, |value| Some(value as u64);
    [T] *mut T => Out<T>, |value| NonNull::new(value).map(Out);
    [] *mut usize => Out<u64>, |value| NonNull::new(value.cast()).map(Out);
    [] *mut *mut c_void => Out<u64>, |value| NonNull::new(value.cast()).map(Out);
    [] *mut *mut c_void => Out<Handle>, |value| NonNull::new(value.cast()).map(Out);
    // SAFETY: the pointer is null or valid.
    [T] *const T => &T, |value| unsafe { value.as_ref() };
    // SAFETY: the pointer is null or leads to a terminated string.
    [] *const c_char => &CStr, |value| (!value.is_null()).then(|| unsafe { CStr::from_ptr(value) });
}

impl<C, T> FromC<*mut C> for Option<Out<T>>
where
    Out<T>: FromC<*mut C>,
{
    unsafe fn from_c(value: *mut C) -> Option<Self> {
        // SAFETY: the same promise.
        Some(unsafe { Out::from_c(value) })
    }
}
