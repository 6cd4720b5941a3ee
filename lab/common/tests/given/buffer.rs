use common::Buffer;
use proptest::collection::vec;
use proptest::prelude::*;

proptest! {
    #[test]
    fn behaves_like_a_plain_vector(steps in vec((0..6, vec(any::<u8>(), 0..50)), 0..80)) {
        let (mut buffer, mut model) = (Buffer::new(), Vec::new());
        for (kind, bytes) in steps {
            let count = bytes.len().min(model.len());
            match kind {
                0 => buffer.extend(&bytes),
                1 => buffer.append(&mut Buffer::from(&bytes[..])),
                2 => drop(buffer.fill(64, |room| std::io::Read::read(&mut &bytes[..], room))?),
                3 => buffer.consume(count),
                4 => buffer.truncate(count),
                _ => buffer.shrink(),
            }
            match kind {
                0..=2 => model.extend(bytes),
                3 => drop(model.drain(..count)),
                4 => model.truncate(count),
                _ => {}
            }
            prop_assert_eq!(&buffer[..], &model[..]);
        }
    }
}

#[test]
fn a_queue_that_keeps_moving_does_not_keep_growing() {
    let mut buffer = Buffer::from(&[0; 1000][..]);
    for _ in 0..10_000 {
        buffer.extend(&[1; 100]);
        buffer.consume(100);
    }
    assert!(buffer.capacity() <= 4000, "{}", buffer.capacity());
}

#[test]
fn a_few_bytes_do_not_pin_a_burst_s_memory() {
    let mut buffer = Buffer::from(&vec![7; 1 << 20][..]);
    buffer.consume(buffer.len() - 3);
    buffer.shrink();
    assert_eq!((&buffer[..], buffer.capacity()), (&[7; 3][..], 3));
}
