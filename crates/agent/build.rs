//! Generates the gRPC plumbing of the kubelet's device plugin API. Its messages are in
//! `src/plugin/protocol.rs`, so the build needs no `protoc`.

use tonic_build::manual::{Builder, Method, MethodBuilder, Service};

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let service = |name| Service::builder().name(name).package("v1beta1");
    let registration = service("Registration")
        .method(method("register", "Register", "RegisterRequest", "Empty").build());
    let plugin = service("DevicePlugin")
        .method(method("options", "GetDevicePluginOptions", "Empty", "Empty").build())
        .method(method("allocate", "Allocate", "AllocateRequest", "AllocateResponse").build())
        .method(
            method("list_and_watch", "ListAndWatch", "Empty", "DeviceList")
                .server_streaming()
                .build(),
        );
    Builder::new().build_transport(false).compile(&[registration.build(), plugin.build()]);
}

fn method(name: &str, route: &str, input: &str, output: &str) -> MethodBuilder {
    Method::builder()
        .name(name)
        .route_name(route)
        .input_type(format!("super::{input}"))
        .output_type(format!("super::{output}"))
        .codec_path("tonic_prost::ProstCodec")
}
