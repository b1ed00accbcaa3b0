//! What must hold for any bytes. `cargo fuzz` searches for a fault, and the tests below try seeded cases.
//!
//! # Panics
//! Each function panics on a fault.
#![expect(clippy::missing_panics_doc)]

use crate::coding::range::{Decoder, Encoder, STEP_BITS, mask};
use crate::format::v1::{Frame, counts};
use crate::random::coins::Seed;
use crate::{BitReader, BitWriter, Channel, Envelope, Method, Parcel, Settings, Zipf};

/// A channel from the first four bytes, and the rest.
fn channel(data: &[u8], method: impl Fn(usize) -> Method, framed: bool) -> Option<(Channel, &[u8])> {
    let (&[size, rate, block, scales], rest) = data.split_first_chunk()?;
    let method = method(usize::from(block));
    let dim = match (size, method) {
        (255, Method::Paper(_)) => 2049,
        (255, Method::Polar) => 131_073,
        (255, _) => 16_385,
        // Only a longer chunk has nodes of every kind.
        (200.., Method::Polar) => 37 * usize::from(size - 198),
        _ => 1 + usize::from(size % 40),
    };
    let mut settings =
        Settings { method, framed, ..Settings::new(dim, (6.0 - f64::from(rate) / 5.5).exp2(), 7) };
    if scales % 2 == 1 {
        settings.signal_std =
            (0..dim).map(|i| 0.5f64.powi((i * usize::from(scales) % 30) as i32)).collect::<Vec<_>>().into();
    }
    Some((Channel::new(settings).ok()?, rest))
}

/// A message made from the bytes, if its search is short.
fn honest_message(channel: &Channel, bytes: &[u8]) -> Option<Vec<u8>> {
    let Settings { dim, method, noise_std, .. } = channel.settings();
    if *dim > 2048 || matches!(method, Method::Paper(Some(4..))) {
        return None;
    }
    let value = |i: usize| {
        bytes.get(i).map_or(0.0, |&byte| f64::from(byte as i8 / 32) * f64::from(byte % 32).powi(5) / 1e3)
    };
    let x: Vec<f64> = (0..*dim).map(value).collect();
    let message = channel.encode_one(&x, 1).ok()?;
    let y = channel.decode_one(&message, 1).expect("an encoder's message decodes");
    assert!(x.iter().zip(y).all(|(x, y)| (y - x).abs() < 12.0 * noise_std.values()[0]));
    Some(message)
}

fn bare(data: &[u8], method: impl Fn(usize) -> Method) {
    if let Some((channel, payload)) = channel(data, method, false) {
        if let Ok(y) = channel.decode_one(payload, 1) {
            assert!(y.iter().all(|y| y.is_finite()));
        }
        honest_message(&channel, payload);
    }
}

/// Any bare payload of the layered method is refused, or decodes to finite values.
pub fn layered(data: &[u8]) {
    bare(data, |_| Method::Layered);
}

/// The same for the folded method.
pub fn folded(data: &[u8]) {
    bare(data, |block| Method::Folded(5 + block % 12));
}

/// The same for the paper's method.
pub fn paper(data: &[u8]) {
    bare(data, |block| Method::Paper(Some(1 + block % 16)));
}

/// The same for the polar method.
pub fn polar(data: &[u8]) {
    bare(data, |_| Method::Polar);
}

/// Any bytes are safe to open, and a framed message that is flipped, cut or extended is refused.
pub fn frame(data: &[u8]) {
    let methods = [Method::Layered, Method::Folded(8), Method::Paper(Some(1)), Method::Polar];
    let Some((channel, bytes)) = channel(data, |choice| methods[choice % 4], true) else { return };
    let _ = (channel.decode_one(bytes, 1), Envelope::new(7).open(1, bytes, &mut [0; 3]));
    if let (Some(mut message), [.., place, bit]) = (honest_message(&channel, bytes), bytes) {
        let place = usize::from(*place) % message.len();
        assert!(channel.decode_one(&message[..place], 1).is_err());
        assert!(channel.decode_one(&[&message, bytes].concat(), 1).is_err());
        message[place] ^= 1 << (bit % 8);
        assert!(channel.decode_one(&message, 1).is_err());
    }
}

/// Any bytes under a valid check are safe to open as a parcel, and what they held survives another trip.
pub fn parcel(data: &[u8]) {
    let Some((&[columns, first, second], body)) = data.split_first_chunk() else { return };
    let mut message = Vec::new();
    let writer = Frame::with_header(0x2f, 0).begin(&Seed::new(7), 1, &mut message);
    message.extend_from_slice(body);
    writer.finish(&mut message);
    let parcel = Parcel::new(7, false);
    let open = |message: &[u8]| {
        let mut counts = vec![0; usize::from(columns % 4)];
        let mut fields = [first % 4, second].map(|length| vec![0; length.into()]);
        let (note, payload) =
            parcel.open(1, message, &mut counts, fields.iter_mut().map(Vec::as_mut_slice)).ok()?;
        Some((counts, fields, note.to_vec(), payload.to_vec()))
    };
    open(body);
    if let Some(held @ (counts, fields, note, payload)) = &open(&message) {
        let again = parcel.seal(1, counts, fields.iter().map(Vec::as_slice), note, payload);
        assert_eq!(open(&again.expect("decoded counts are in range")).as_ref(), Some(held));
    }
}

/// The range decoder accepts only the bytes that the encoder writes for the symbols that it read.
pub fn range(data: &[u8]) {
    let Some((steps, payload)) =
        data.split_first().and_then(|(count, rest)| rest.split_at_checked(usize::from(count % 16)))
    else {
        return;
    };
    let (mut buffer, mut written) = (Vec::new(), Vec::new());
    let (mut decoder, mut encoder) = (Decoder::new(payload), Encoder::new(&mut buffer));
    for &step in steps {
        if step >= 240 {
            encoder.put_gamma(decoder.gamma());
            continue;
        }
        let bits = 1 + u32::from(step) % STEP_BITS;
        let width = mask(bits) / (1 + u64::from(step / 40) * 7) + 1;
        let start = decoder.peek(bits) / width * width;
        let width = width.min((1 << bits) - start);
        decoder.take(start, width);
        encoder.put(start, width, bits);
    }
    encoder.finish(&mut written);
    if let Ok(rest) = decoder.rest() {
        assert_eq!([&written, rest].concat(), payload);
    }
    let mut read = vec![0; 1 + steps.len()];
    counts::decode(&mut Decoder::new(payload), &mut read);
    assert!(read.iter().all(|&count| count < counts::MAX_COUNT));
}

/// The integers that the Zipf decoder reads are written back as the same bits.
pub fn zipf(data: &[u8]) {
    let Some((&steepness, bytes)) = data.split_first() else { return };
    let code = Zipf::new(1.0 + (f64::from(steepness) / 12.0 - 14.0).exp2()).expect("the exponent is above 1");
    let (mut reader, mut written) = (BitReader::new(bytes, 0), Vec::new());
    let mut writer = BitWriter::new(&mut written);
    while let Ok(value) = code.get(&mut reader) {
        code.put(&mut writer, value).expect("a decoded integer has a codeword");
    }
    // The last byte may end in padding.
    written.pop();
    assert!(bytes.starts_with(&written));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::words;

    #[test]
    fn seeded_bytes_find_no_fault() {
        for words in words(24_000).chunks(8) {
            let bytes: &[u8] = bytemuck::cast_slice(&words[1..]);
            for check in [layered, folded, paper, polar, frame, parcel, range, zipf] {
                check(&bytes[..words[0] as usize % bytes.len()]);
            }
        }
    }
}
