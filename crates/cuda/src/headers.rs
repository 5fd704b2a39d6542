//! Holds the table, the structures and the constants against NVIDIA's headers, by compiling C.

use std::env;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use crate::{driver, nvml};

/// The headers by folder, with the CUDA version that each describes.
const RELEASES: [(&str, i32); 3] = [("11.8", 11080), ("12", 12090), ("13", 13050)];

/// A symbol, the first CUDA version that declares it, and the types of its parameters.
type Signature = (&'static str, i32, &'static [&'static str]);

macro_rules! cuda_signatures {
    ($(
        $family:ident $symbol:ident [$base:ident $since:literal]
        $([$twin:ident $twin_since:literal])? ($($arg:ident: $type:ty),*);
    )*) => {
        [$((stringify!($symbol), $since, &[$(stringify!($type)),*]),)*]
    };
}

macro_rules! nvml_signatures {
    ($($family:ident $symbol:ident ($($arg:ident: $type:ty),*);)*) => {
        [$((stringify!($symbol), 0, &[$(stringify!($type)),*]),)*]
    };
}

const CUDA: &[Signature] = &crate::cuda_entry_points!(cuda_signatures);
const NVML: &[Signature] = &crate::nvml_entry_points!(nvml_signatures);

fn c_type(rust: &str) -> String {
    if let Some(target) = rust.strip_prefix("*mut") {
        return format!("{} *", c_type(target));
    }
    if let Some(target) = rust.strip_prefix("*const") {
        return format!("{} const *", c_type(target));
    }
    match rust {
        "c_char" => "char",
        "c_ulong" => "unsigned long",
        "c_void" => "void",
        "f32" => "float",
        "i32" => "int",
        "u8" => "unsigned char",
        "u16" => "unsigned short",
        // In C, an enumeration without negative values is compatible with this.
        "u32" => "unsigned",
        "u64" => "unsigned long long",
        "usize" => "size_t",
        nvidias => nvidias,
    }
    .to_owned()
}

fn same_type(left: &str, right: &str) -> String {
    format!("__builtin_types_compatible_p({left}, {right})")
}

fn has_signature(result: &str, (symbol, _, parameters): &Signature) -> String {
    let parameters: Vec<_> =
        parameters.iter().map(|rust| c_type(&rust.replace(char::is_whitespace, ""))).collect();
    let parameters = if parameters.is_empty() { "void".to_owned() } else { parameters.join(", ") };
    same_type(&format!("__typeof__({symbol})"), &format!("{result}({parameters})"))
}

fn include(release: &str) -> PathBuf {
    let headers = env::var_os("KERF_TEST_HEADERS").map_or_else(
        || concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/cuda-headers").into(),
        PathBuf::from,
    );
    let include = headers.join(release).join("include");
    assert!(include.is_dir(), "{} is missing; run `cargo xtask test`", include.display());
    include
}

/// Fails with the compiler's account of each claim that is false.
fn assert_in_c(release: &str, claims: impl IntoIterator<Item = String>) {
    // The two macros bring out every version of every entry point under its exported name.
    let mut source = String::from(
        "#define __CUDA_API_VERSION_INTERNAL\n#define NVML_NO_UNVERSIONED_FUNC_DEFS\n\
         #include <stddef.h>\n#include <cudaTypedefs.h>\n#include <nvml.h>\n",
    );
    source.extend(claims.into_iter().map(|claim| format!("_Static_assert({claim}, {claim:?});\n")));
    let mut compiler = Command::new("cc")
        .args(["-fsyntax-only", "-Wno-deprecated-declarations", "-xc", "-", "-I"])
        .arg(include(release))
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    let output = compiler.wait_with_output().unwrap();
    assert!(output.status.success(), "CUDA {release}: {}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn every_signature_is_the_one_in_each_release_of_the_headers() {
    for (release, version) in RELEASES {
        let known = CUDA.iter().filter(|(_, since, _)| *since <= version);
        assert_in_c(release, known.map(|row| has_signature("CUresult", row)));
    }
    assert_in_c("13", NVML.iter().map(|row| has_signature("nvmlReturn_t", row)));
}

#[test]
fn every_symbol_has_the_type_that_nvidia_gives_its_base_name_at_its_version() {
    let claims = driver::ENTRY_POINTS.iter().map(|entry| {
        let symbol = entry.symbol.to_str().unwrap();
        let suffix = if entry.per_thread { &symbol[symbol.len() - "_ptsz".len()..] } else { "" };
        let typedef = format!("PFN_{}_v{}{suffix}", entry.base, entry.since);
        // The headers declare a twin only by renaming its legacy form.
        same_type(&format!("__typeof__(&{})", symbol.trim_end_matches(suffix)), &typedef)
    });
    assert_in_c("13", claims);
}

#[test]
fn no_newer_form_or_twin_of_a_listed_entry_point_is_left_out() {
    let typedefs = std::fs::read_to_string(include("13").join("cudaTypedefs.h")).unwrap();
    let forms = typedefs.split("*PFN_").skip(1).filter_map(|rest| {
        let (base, form) = rest.split_once(')')?.0.split_once("_v")?;
        let since: i32 = form.split('_').next()?.parse().ok()?;
        Some((base, since, form.contains("_pt")))
    });
    let missing: Vec<_> = forms
        .filter(|&(base, since, per_thread)| {
            let mut listed = driver::ENTRY_POINTS.iter().filter(|entry| entry.base == base);
            listed.clone().any(|entry| entry.since <= since)
                && !listed.any(|entry| entry.since == since && entry.per_thread == per_thread)
        })
        .collect();
    assert_eq!(missing, []);
}

#[test]
fn every_structure_is_laid_out_as_in_the_headers() {
    let layouts = driver::LAYOUTS.iter().chain(nvml::LAYOUTS);
    let claims = layouts.flat_map(|(name, size, fields)| {
        let fields = fields.iter().map(move |(field, offset, size)| {
            let field = field.trim_start_matches("r#");
            format!(
                "offsetof({name}, {field}) == {offset} && sizeof((({name} *)0)->{field}) == {size}"
            )
        });
        fields.chain([format!("sizeof({name}) == {size}")])
    });
    assert_in_c("13", claims);
}

#[test]
fn every_constant_has_the_value_in_the_headers() {
    let constants =
        [driver::CONSTANTS, driver::RESULT_CODES, nvml::CONSTANTS, nvml::RESULT_CODES].concat();
    assert_in_c("13", constants.iter().map(|(name, value)| format!("{name} == {value}")));
}
