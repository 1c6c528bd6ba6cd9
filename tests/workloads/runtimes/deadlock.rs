// Two threads take two mutexes in opposite orders, and the program ends a second later.
use std::sync::{Arc, Barrier, Mutex};
use std::{thread, time::Duration};

#[inline(never)]
fn take_both(first: &Mutex<()>, second: &Mutex<()>, both_hold: &Barrier) {
    let _held = first.lock();
    both_hold.wait();
    drop(second.lock());
}

fn main() {
    let shared = Arc::new(([Mutex::new(()), Mutex::new(())], Barrier::new(2)));
    for own in 0..2 {
        let shared = Arc::clone(&shared);
        thread::spawn(move || take_both(&shared.0[own], &shared.0[1 - own], &shared.1));
    }
    thread::sleep(Duration::from_secs(1));
}
