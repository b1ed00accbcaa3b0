//! What formats 1 and 2 stored is read and written the same, to the bit, on any processor.
//!
//! The files are compiled in, so that the binary runs alone under an emulator.

use base64::prelude::{BASE64_STANDARD, Engine};
use fedshrink_core::{Channel, Envelope, Method, PerCoordinate, Settings, simd_name, snr_for_bits};
use serde_json::Value;
use sha2::{Digest, Sha256};

macro_rules! golden {
    ($name:literal) => {
        golden!(1, $name)
    };
    ($format:literal, $name:literal) => {
        serde_json::from_str::<Value>(include_str!(concat!(
            "../../../tests/data/format",
            $format,
            "/",
            $name
        )))
        .unwrap()
    };
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// A list of numbers, or one number.
fn floats(value: &Value) -> Vec<f64> {
    let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    values.iter().map(|value| value.as_f64().unwrap()).collect()
}

/// Normal doubles as Python's `float.hex` spells them.
fn spelled(values: &[f64]) -> Value {
    let spell = |value: &f64| {
        let (sign, bits) = (if *value < 0.0 { "-" } else { "" }, value.abs().to_bits());
        format!("{sign}0x1.{:013x}p{:+}", bits % (1 << 52), (bits >> 52) as i64 - 1023)
    };
    values.iter().map(spell).collect()
}

/// The arguments of Python's `Channel`, with its defaults. Those of `for_bits` have no `noise_std`.
fn settings(arguments: &Value) -> Settings {
    let scale = |name, default: f64| -> PerCoordinate {
        arguments.get(name).map_or(default.into(), |value| floats(value).into())
    };
    let block = arguments["block"].as_u64().map(|block| block as usize);
    Settings {
        dim: arguments["dim"].as_u64().unwrap() as usize,
        noise_std: scale("noise_std", f64::NAN),
        signal_std: scale("signal_std", 1.0),
        center: scale("center", 0.0),
        seed: arguments["seed"].as_number().unwrap().as_u128().unwrap(),
        method: Method::parse(arguments["method"].as_str().unwrap_or("folded"), block).unwrap(),
        framed: arguments["framed"].as_bool().unwrap_or(true),
    }
}

fn check_message(settings: Settings, case: &Value) {
    let (name, stream) = (&case["name"], case["stream"].as_u64().unwrap());
    let x: Vec<f64> = floats(&case["x"]).into_iter().cycle().take(settings.dim).collect();
    let (channel, message) = (Channel::new(settings).unwrap(), hex::decode(text(&case["message"])).unwrap());
    let y = channel.decode_one(&message, stream).unwrap();
    assert_eq!(spelled(&y[..y.len().min(24)]), case["y"], "{name}");
    assert_eq!(hex::encode(Sha256::digest(bytemuck::cast_slice(&y))), case["y_sha256"], "{name}");
    assert_eq!(channel.encode_one(&x, stream).unwrap(), message, "{name}");
}

/// The messages of every format whose channel is made in this way.
fn cases(made_by: &str) -> Vec<Value> {
    let files = [golden!("messages.json"), golden!("messages-for-bits.json"), golden!(2, "messages.json")];
    files.iter().flat_map(list).filter(|case| case.get(made_by).is_some()).cloned().collect()
}

#[test]
fn messages_keep_their_bits() {
    for case in &cases("channel") {
        check_message(settings(&case["channel"]), case);
    }
}

#[test]
fn a_budget_picks_the_same_noise_and_message() {
    for case in &cases("for_bits") {
        let settings = settings(&case["for_bits"]);
        let snr = snr_for_bits(settings.method, settings.dim, case["for_bits"]["bits"].as_f64().unwrap());
        let ratio = snr.unwrap().sqrt();
        let noise_std: Vec<f64> = settings.signal_std.values().iter().map(|signal| signal / ratio).collect();
        assert_eq!(spelled(&noise_std), case["noise_std"], "{}", case["name"]);
        check_message(Settings { noise_std: noise_std.into(), ..settings }, case);
    }
}

/// Opens a client's message, seals it again, and gives its counts and means as docs/format.md says.
fn counts_and_means(plan: &Value, client: &str, message: &[u8]) -> (Vec<f64>, Vec<f64>) {
    let key = u128::from_str_radix(text(&plan["key"]), 16).unwrap();
    let [center, between, noise] = ["center", "between_std", "noise_std"].map(|name| floats(&plan[name]));
    let (envelope, columns) = (Envelope::new(key), center.len());
    let (stream, mut counts) = (envelope.stream(client), vec![0; columns]);
    let payload = envelope.open(stream, message, &mut counts).unwrap();
    assert_eq!(envelope.seal(stream, &counts, payload).unwrap(), message, "{client}");

    let rotation = plan["rotation"].as_u64().unwrap();
    let evidence = if plan["evidence"] == "known" || counts.iter().all(|&count| count < 2) {
        0
    } else if columns > 32 {
        columns.div_ceil(rotation as usize)
    } else {
        columns * usize::from(stream.is_multiple_of(rotation))
    };
    let settings = Settings::new(columns + evidence, plan["channel_std"].as_f64().unwrap(), key);
    let y = Channel::new(Settings { framed: false, ..settings }).unwrap().decode_one(payload, stream);
    let mean = |i: usize| match counts[i] {
        0 => 0.0,
        n => {
            let scale = (between[i] * between[i] + noise[i] * noise[i] / n as f64).sqrt();
            center[i] + scale * y.as_ref().unwrap()[i]
        }
    };
    (counts.iter().map(|&count| count as f64).collect(), (0..columns).map(mean).collect())
}

#[test]
fn a_stored_round_gives_the_same_counts_and_means() {
    let expected = golden!("expected.json");
    for (evidence, round) in [
        ("contrast", golden!("aggregator-contrast.json")),
        ("std", golden!("aggregator-std.json")),
        ("known", golden!("aggregator-known.json")),
    ] {
        for (row, client) in list(&round["clients"]).iter().enumerate() {
            let message = BASE64_STANDARD.decode(text(&round["messages"][row])).unwrap();
            let [counts, means] = ["counts", "means"].map(|name| floats(&expected[evidence][name][row]));
            assert_eq!(counts_and_means(&round, text(client), &message), (counts, means), "{client}");
        }
    }
}

#[test]
fn a_name_beyond_ascii_keeps_its_stream() {
    let message = hex::decode(text(&golden!("expected.json")["client"]["message"])).unwrap();
    assert_eq!(counts_and_means(&golden!("plan.json"), "é 7", &message).0, [2.0, 2.0, 2.0, 1.0]);
}

#[test]
#[ignore = "for an emulated processor; EXPECTED_SIMD names its widest instructions"]
fn the_expected_vector_instructions_run() {
    assert_eq!(simd_name(), std::env::var("EXPECTED_SIMD").unwrap());
}
