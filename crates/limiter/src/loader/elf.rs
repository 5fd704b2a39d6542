//! The symbols and relocations of an object that is loaded.

use core::ffi::{CStr, c_char, c_void};
use core::{iter, ptr, slice};

use super::libdl;
use crate::os::{self, Errno};
use crate::process;

const PT_LOAD: u32 = 1;
const PT_DYNAMIC: u32 = 2;
const PT_GNU_RELRO: u32 = 0x6474_e552;

const DT_PLTRELSZ: usize = 2;
const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_JMPREL: usize = 23;
const DT_GNU_HASH: usize = 0x6fff_fef5;

const R_X86_64_64: u32 = 1;
const R_X86_64_GLOB_DAT: u32 = 6;
const R_X86_64_JUMP_SLOT: u32 = 7;

#[repr(C)]
struct FileHeader {
    before: [u64; 4],
    segments_offset: usize,
    between: [u64; 2],
    segment_count: u16,
}

#[repr(C)]
struct Segment {
    kind: u32,
    flags: u32,
    offset: usize,
    address: usize,
    physical_address: usize,
    file_size: usize,
    size: usize,
    alignment: usize,
}

#[repr(C)]
pub struct Symbol {
    name: u32,
    info: [u8; 2],
    /// 0 if the object only uses the symbol.
    section: u16,
    value: usize,
    size: usize,
}

#[repr(C)]
struct Relocation {
    offset: usize,
    kind: u32,
    symbol: u32,
    addend: usize,
}

/// An object that the loader has accepted, so that its tables are sound, and that stays loaded.
pub struct Object {
    /// What was added to the addresses in the file.
    bias: usize,
    segments: &'static [Segment],
    symbols: *mut Symbol,
    names: *const c_char,
}

impl Object {
    pub fn containing(address: *const c_void) -> Option<Self> {
        let base = libdl::place(address)?.base;
        // SAFETY: an object's first page holds its headers.
        let segments = unsafe {
            let header = &*(base as *const FileHeader);
            let first = (base + header.segments_offset) as *const Segment;
            slice::from_raw_parts(first, header.segment_count.into())
        };
        let first = segments.iter().find(|segment| segment.kind == PT_LOAD)?;
        let bias = base.wrapping_sub(first.address - first.offset);
        let bare = Self { bias, segments, symbols: ptr::null_mut(), names: ptr::null() };
        Some(Self { symbols: bare.table(DT_SYMTAB)?, names: bare.table(DT_STRTAB)?, ..bare })
    }

    /// The object's definitions of a name: one for each version.
    pub fn definitions(&self, name: &CStr) -> impl Iterator<Item = *mut Symbol> {
        self.candidates(name).map(|index| self.symbols.wrapping_add(index as usize)).filter(
            // SAFETY: the hash tables hold only indexes of symbols.
            move |&symbol| unsafe { (*symbol).section != 0 && self.name(symbol) == name },
        )
    }

    pub fn address_of(&self, definition: *mut Symbol) -> *mut c_void {
        // SAFETY: it came from `definitions`.
        self.bias.wrapping_add(unsafe { (*definition).value }) as *mut c_void
    }

    /// Makes the loader answer `target` whenever it finds this definition.
    pub fn redefine(&self, definition: *mut Symbol, target: *mut c_void) -> Result<(), Errno> {
        // SAFETY: it came from `definitions`.
        self.store(
            unsafe { &raw mut (*definition).value },
            (target as usize).wrapping_sub(self.bias),
        )
    }

    /// The words through which the object reaches other objects' symbols, with those symbols' names.
    pub fn imports(&self) -> impl Iterator<Item = (&CStr, *mut usize)> {
        let relocations = |(table, size)| match (self.table::<Relocation>(table), self.entry(size))
        {
            // SAFETY: the dynamic section gives the table and its size.
            (Some(first), Some(size)) => unsafe {
                slice::from_raw_parts(first.cast_const(), size / size_of::<Relocation>())
            },
            _ => &[],
        };
        let tables = [(DT_RELA, DT_RELASZ), (DT_JMPREL, DT_PLTRELSZ)];
        tables.into_iter().flat_map(relocations).filter_map(|relocation| {
            let binds =
                [R_X86_64_64, R_X86_64_GLOB_DAT, R_X86_64_JUMP_SLOT].contains(&relocation.kind);
            let symbol = self.symbols.wrapping_add(relocation.symbol as usize);
            let word = self.bias.wrapping_add(relocation.offset) as *mut usize;
            // SAFETY: relocations hold only indexes of symbols.
            unsafe { (binds && (*symbol).section == 0).then(|| (self.name(symbol), word)) }
                .filter(|_| relocation.addend == 0 && word.is_aligned())
        })
    }

    /// Changes a word of the object, even where it is read-only.
    pub fn store(&self, word: *mut usize, value: usize) -> Result<(), Errno> {
        // Two threads must not change one page's protection at once.
        let _alone = process::lock();
        // SAFETY: the word came from one of the object's tables.
        unsafe {
            if word.read() == value {
                Ok(())
            } else {
                os::overwrite(word, value, self.protection(word))
            }
        }
    }

    fn protection(&self, word: *mut usize) -> usize {
        let address = (word as usize).wrapping_sub(self.bias);
        let of_kind = |kind| self.segments.iter().filter(move |segment| segment.kind == kind);
        // The loader seals only the whole pages of this segment.
        let sealed = |s: &&Segment| (s.address..(s.address + s.size) & !0xfff).contains(&address);
        let holds = |s: &&Segment| (s.address..s.address + s.size).contains(&address);
        let segment = of_kind(PT_GNU_RELRO).find(sealed).or_else(|| of_kind(PT_LOAD).find(holds));
        // ELF counts execute, write, read from the lowest bit; `mprotect` from the highest.
        segment.map_or(1, |segment| segment.flags.reverse_bits() as usize >> 29)
    }

    /// The indexes of the symbols that may have this name.
    fn candidates(&self, name: &CStr) -> impl Iterator<Item = u32> {
        let hash = |hash: u32, &byte: &u8| hash.wrapping_mul(33).wrapping_add(byte.into());
        let hash = name.to_bytes().iter().fold(5381, hash);
        // SAFETY: this is the layout of the two kinds of hash table.
        let range = unsafe {
            match (self.table::<u32>(DT_GNU_HASH), self.table::<u32>(DT_HASH)) {
                (Some(table), _) => {
                    let [bucket_count, unhashed, filter_words, _] = *table.cast::<[u32; 4]>();
                    let buckets = table.add(4 + 2 * filter_words as usize);
                    let chains = buckets.add(bucket_count as usize).wrapping_sub(unhashed as usize);
                    match hash.checked_rem(bucket_count).map(|index| *buckets.add(index as usize)) {
                        None | Some(0) => 0..0,
                        Some(first) => {
                            let is_last =
                                |&index: &u32| *chains.wrapping_add(index as usize) & 1 == 1;
                            first..(first..u32::MAX).find(is_last).map_or(0, |last| last + 1)
                        }
                    }
                }
                (None, Some(table)) => 0..*table.add(1),
                (None, None) => 0..0,
            }
        };
        range.into_iter()
    }

    /// # Safety
    ///
    /// The symbol is this object's.
    unsafe fn name(&self, symbol: *const Symbol) -> &CStr {
        // SAFETY: the caller's promise.
        unsafe { CStr::from_ptr(self.names.add((*symbol).name as usize)) }
    }

    fn table<T>(&self, tag: usize) -> Option<*mut T> {
        // glibc relocates these entries in place, where it can; musl never does.
        let address = self.entry(tag)?;
        Some(if address < self.bias { address + self.bias } else { address } as *mut T)
    }

    fn entry(&self, wanted: usize) -> Option<usize> {
        let dynamic = self.segments.iter().find(|segment| segment.kind == PT_DYNAMIC)?;
        let first = self.bias.wrapping_add(dynamic.address) as *const [usize; 2];
        // SAFETY: the section ends with a tag of 0.
        iter::successors(Some(first), |entry| Some(entry.wrapping_add(1)))
            .map(|entry| unsafe { *entry })
            .take_while(|&[tag, _]| tag != 0)
            .find_map(|[tag, value]| (tag == wanted).then_some(value))
    }
}
