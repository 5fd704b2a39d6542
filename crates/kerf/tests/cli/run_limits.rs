//! What a command sees of its card, and is held to.

use crate::machine::{Machine, OUT_OF_MEMORY, Outcome, Running, SUCCESS, eventually};

#[test]
fn cuda_and_nvml_report_the_limit_as_the_cards_size() {
    let machine = Machine::new();
    let mut tenant = machine.tenant("--simulate A100 --memory 4Gi");
    for question in ["total", "device-total", "nvml-total"] {
        assert_eq!(tenant.ask(question), "4096", "{question}");
    }
}

#[test]
fn nvidia_smi_is_on_the_path_and_shows_the_limit() {
    let machine = Machine::new();
    let table =
        Outcome::of(&mut machine.shell("--simulate A100 --memory 4Gi", "nvidia-smi")).passed();
    assert!(table.contains("4096MiB"), "{table}");
}

#[test]
fn going_past_the_limit_gives_out_of_memory_and_one_line() {
    let machine = Machine::new();
    let mut tenant = machine.tenant("--simulate A100 --memory 4Gi");
    assert_eq!(tenant.ask("allocate 3072"), SUCCESS);
    let before = tenant.stderr();
    assert_eq!(tenant.ask("allocate 2048"), OUT_OF_MEMORY);
    let said = tenant.stderr().split_off(before.len());
    assert!(said.lines().count() == 1 && said.contains("4Gi"), "{said}");
    assert_eq!(tenant.ask("allocate 256"), SUCCESS);
}

#[test]
fn all_processes_of_a_command_share_one_limit() {
    let machine = Machine::new();
    let script = r#"mkfifo requests
        $PYTHON $TENANT < requests &
        exec 3> requests
        echo allocate 2560 >&3
        read go
        $PYTHON $TENANT 'allocate 2560'
        exec 3>&-
        wait
        $PYTHON $TENANT 'allocate 2560'"#;
    let mut run = Running::start(&mut machine.shell("--simulate A100 --memory 4Gi", script));
    assert_eq!(run.line().unwrap(), SUCCESS);
    assert_eq!(run.ask("go"), OUT_OF_MEMORY);
    assert_eq!(run.finish().passed(), SUCCESS, "the first process's memory comes back");
}

#[test]
fn runs_on_one_card_each_have_their_own_limit() {
    let machine = Machine::new();
    let mut small = machine.tenant("--simulate A100 --memory 2Gi");
    let mut large = machine.tenant("--simulate A100 --memory 8Gi");
    assert_eq!(large.ask("allocate 6144"), SUCCESS);
    assert_eq!(small.ask("allocate 1024"), SUCCESS);
    assert_eq!(small.ask("allocate 1024"), OUT_OF_MEMORY);
}

#[test]
fn without_a_share_a_command_gets_whole_cards_and_the_bare_driver() {
    let machine = Machine::new();
    let script = r#"echo "[$LD_PRELOAD$KERF_TENANT_DIR]"; $PYTHON $TENANT cards nvml-total"#;
    let said = Outcome::of(&mut machine.shell("--simulate A100x3 --gpus 2", script)).passed();
    assert_eq!(said, "[]\n2\n81920");
}

#[test]
fn compute_alone_brings_the_same_part_of_the_memory() {
    let machine = Machine::new();
    let total: u32 = machine.tenant("--simulate A100 --compute 25").ask("total").parse().unwrap();
    assert!((20_000..20_480).contains(&total), "a quarter of 80Gi less the reserve, not {total}");
}

#[test]
fn compute_and_priority_reach_the_limiter() {
    let machine = Machine::new();
    let flags = "--simulate A100 --memory 1Gi --compute 25 --compute-limit 50 --priority high";
    let script = "cd $KERF_TENANT_DIR; cat limits/limits; ls cards/$CUDA_VISIBLE_DEVICES";
    let _neighbour = machine.holder("--simulate A100 --memory 1Gi");
    let said = Outcome::of(&mut machine.shell(flags, script)).passed();
    assert!(said.contains("share=25 limit=50") && said.contains("priority high"), "{said}");
    assert_eq!(said.lines().filter(|line| line.starts_with("run-")).count(), 2, "{said}");
}

#[test]
fn memory_that_passes_no_hook_lowers_the_allowance() {
    let machine = Machine::new();
    let mut bare = machine.tenant("--simulate A100");
    let allocator = bare.ask("allocator-offset");
    bare.finish().passed();

    let mut tenant = machine.tenant("--simulate A100 --memory 4Gi");
    assert_eq!(tenant.ask(&format!("allocate-unhooked {allocator} 2048")), SUCCESS);
    eventually("the surplus is charged", || tenant.ask("free").parse::<u32>().unwrap() < 2048);
    assert_eq!(tenant.ask("allocate 2048"), OUT_OF_MEMORY);
    assert_eq!(tenant.ask("allocate 1024"), SUCCESS);
}

#[test]
fn a_context_is_charged_what_it_takes_at_once_when_alone_and_soon_beside_a_neighbour() {
    let machine = Machine::new();
    let free = (4096 - 300).to_string();
    let mut first = machine.tenant("--simulate A100 --memory 4Gi");
    assert_eq!(first.ask("free"), free);
    let mut second = machine.tenant("--simulate A100 --memory 4Gi");
    eventually("the context is priced", || second.ask("free") == free);
    assert_eq!(second.ask(&format!("allocate {free}")), SUCCESS);
    assert_eq!(second.ask("allocate 2"), OUT_OF_MEMORY);
}
