//! Spells the times of entries and log lines.

use std::cell::RefCell;

use jiff::Timestamp;

thread_local! {
    /// The latest second and its text, since most times are in the same one as the time before.
    static LATEST: RefCell<(i64, String)> = const { RefCell::new((i64::MIN, String::new())) };
}

/// Appends the time as RFC 3339 has it, with this many digits of a second.
pub fn write<const DIGITS: usize>(time: Timestamp, out: &mut Vec<u8>) {
    // Before 1970 the fraction counts backwards.
    let second = time.as_second() - i64::from(time.subsec_nanosecond() < 0);
    LATEST.with_borrow_mut(|latest| {
        if latest.0 != second {
            *latest = (second, format!("{time:.0}").replace('Z', "."));
        }
        out.extend(latest.1.as_bytes());
    });
    let nanoseconds = time.subsec_nanosecond().rem_euclid(1_000_000_000);
    let digit = |place| b'0' + (nanoseconds / 10_i32.pow(8 - place as u32) % 10) as u8;
    out.extend(std::array::from_fn::<_, DIGITS, _>(digit));
    out.push(b'Z');
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_spelled_as_jiff_spells_them() {
        let mut rng = fastrand::Rng::with_seed(4);
        for range in [3 << 30, 1 << 62].repeat(500) {
            let time = Timestamp::from_nanosecond(rng.i128(-range..range)).unwrap();
            let mut text = Vec::new();
            write::<6>(time, &mut text);
            write::<3>(time, &mut text);
            assert_eq!(String::from_utf8(text).unwrap(), format!("{time:.6}{time:.3}"));
        }
    }
}
