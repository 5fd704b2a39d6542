//! Files as people save them.

use std::fs::File;

use kerf_replay::Trace;

use crate::{NODES, PODS, read};

const HEADER: &str = "name,cpu_milli,memory_mib,num_gpu,gpu_milli\n";

fn error(pods: impl AsRef<[u8]>) -> String {
    read(NODES, pods, false).expect_err("the file is refused").to_string()
}

#[test]
fn a_trace_reads_the_same_however_it_was_saved() {
    fn each_line(text: &str, change: impl Fn(&str) -> String) -> Vec<u8> {
        text.lines().map(|line| change(line) + "\n").collect::<String>().into()
    }
    let savings: [fn(&str) -> Vec<u8>; 11] = [
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        |text| text.replace('\n', "\r").into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        |text| format!("sep=;\n{}", text.replace(',', ";")).into(),
        |text| text.replace(',', "\t").into(),
        |text| text.replace("cpu_milli", "CPU Milli").replace("A100", "a100").into(),
        |text| [b"Export f\xfcr \"GPU,,\n\n", text.as_bytes()].concat(),
        |text| text.replace('\n', "\n\n,,,\n").into(),
        |text| each_line(text, |line| line.rsplit(',').collect::<Vec<_>>().join(" , ")),
        |text| each_line(text, |line| format!("\"{}\",", line.replace(',', "\",\""))),
    ];
    let clean = read(NODES, PODS, true).unwrap();
    for (at, save) in savings.iter().enumerate() {
        assert_eq!(read(save(NODES), save(PODS), true).unwrap(), clean, "way {at}");
    }
}

#[test]
fn without_the_optional_columns_a_pod_takes_whole_cards_of_any_model() {
    let pods = "num_gpu,name,memory_mib,cpu_milli\n2,a,1,1\n";
    let trace = read("sn,cpu_milli,memory_mib,gpu\nn,1,1,2", pods, false).unwrap();
    assert_eq!((trace.pods[0].demand(), trace.pods[0].models.len()), (2_000, 0));
}

#[test]
fn bad_rows_are_named_by_their_line_in_the_file() {
    let rows =
        "ok,1,1,1,500\n\n\na,-1,1,1,500\nb,1,1,1,1500\n,1,1,1,1\nd,1,1,1,0\ne,1,1,1,5,9\nf,1\n";
    let error = error(format!("Title\n{HEADER}{rows}").replace('\n', "\r\n"));
    assert_eq!(
        error.lines().skip(1).map(str::trim).collect::<Vec<_>>(),
        [
            "line 6: cpu_milli is \"-1\"; write a whole number from 0 to 1000000000",
            "line 7: gpu_milli is \"1500\"; write a whole number from 0 to 1000",
            "line 8: name is empty",
            "line 9: num_gpu is 1 and gpu_milli is not from 1 to 1000",
            "line 10: it has 6 cells and the header has 5",
            "line 11: memory_mib has no value; write a whole number",
        ]
    );
}

#[test]
fn a_file_that_is_no_list_of_pods_is_refused_with_the_cause() {
    for (pods, cause) in [
        ("", "it is empty"),
        (HEADER, "it has a header and no pods"),
        (NODES, "the header on line 1 lacks name, num_gpu"),
        ("name,cpu_milli,memory_mib,num_gpu,NUM_GPU\n", "has num_gpu twice"),
        ("PK\x03\x04", "save the table as CSV"),
    ] {
        assert!(error(pods).contains(cause), "{}", error(pods));
    }
}

#[test]
fn an_unclosed_quotation_mark_does_not_swallow_the_rows_below() {
    let pods = "name,cpu_milli,memory_mib,num_gpu,note\na,1,1,1,\"oops\nb,1,1,1,\n";
    assert!(error(pods).contains("line 2: a quotation mark"));
}

#[test]
fn a_node_listed_twice_and_a_timed_replay_without_times_are_refused() {
    let twice = read(format!("{NODES}lab-1,1,1,1,T4\n"), PODS, false).unwrap_err();
    assert!(twice.to_string().ends_with("line 6: node \"lab-1\" is listed twice"), "{twice}");
    let untimed = read(NODES, format!("{HEADER}a,1,1,1,1\n"), true).unwrap_err();
    assert!(untimed.to_string().contains("lacks creation_time, deletion_time"), "{untimed}");
}

#[test]
fn a_row_of_totals_is_not_taken_for_a_node() {
    let error = read(format!("{NODES}Total,208000,1376256,18,\n"), PODS, false).unwrap_err();
    assert!(error.to_string().ends_with("line 6: it is the total of the rows above"), "{error}");
}

#[test]
fn a_file_past_the_size_limit_is_refused_unread() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("huge.csv");
    File::create(&path).unwrap().set_len(1 << 36).unwrap();
    assert!(
        Trace::read(&path, &path, false).unwrap_err().to_string().contains("larger than 128Mi")
    );
}
