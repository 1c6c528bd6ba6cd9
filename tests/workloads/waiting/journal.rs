// usage: journal MODE MILLISECONDS
// "held": one thread syncs a file while it holds a mutex, and two readers wait for that.
// "inlined": the same, in closures, so that no function of the program is left in some stacks.
// "idle": workers wait on a channel and on a condition variable.
// "turns": workers take turns to wait on one channel.
// "busy": they do so between jobs, and are often all at work.
// "own": each worker has a channel of its own, and its jobs contend for a mutex.
// "beside": one thread waits on a channel, and workers contend for a mutex.
use std::io::Write;
use std::sync::{mpsc, Arc, Condvar, Mutex};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

static JOURNAL: Mutex<u64> = Mutex::new(0);
static JOBS: Mutex<u32> = Mutex::new(0);
static HAS_JOBS: Condvar = Condvar::new();

#[inline(never)]
fn sync_for_a_while(file: &mut fs::File) {
    let start = Instant::now();
    while start.elapsed() < Duration::from_millis(15) {
        file.write_all(b"entry\n").unwrap();
        file.sync_all().unwrap();
    }
}

#[inline(never)]
fn write_journal() {
    let mut file = fs::File::create("journal.txt").unwrap();
    loop {
        let mut entries = JOURNAL.lock().unwrap();
        sync_for_a_while(&mut file);
        *entries += 1;
        drop(entries);
        thread::sleep(Duration::from_millis(3));
    }
}

#[inline(never)]
fn read_journal() {
    loop {
        *JOURNAL.lock().unwrap() += 1;
        thread::sleep(Duration::from_millis(1));
    }
}

const JOB: Duration = Duration::from_millis(4);

// Deals out jobs at random times, enough to keep that many workers busy.
fn send_jobs(senders: Vec<mpsc::Sender<u32>>, busy_workers: f64) {
    let mut random = 1u32;
    for sender in senders.iter().cycle() {
        random = random.wrapping_mul(1664525).wrapping_add(1013904223);
        thread::sleep(JOB.mul_f64(-((f64::from(random) + 1.0) / 2f64.powi(32)).ln() / busy_workers));
        sender.send(0).unwrap();
    }
}

fn main() {
    let arguments: Vec<String> = env::args().collect();
    let (sender, receiver) = mpsc::channel::<u32>();
    if arguments[1] == "held" {
        thread::spawn(write_journal);
        thread::spawn(read_journal);
        thread::spawn(read_journal);
    } else if arguments[1] == "inlined" {
        let named = |name: &str| thread::Builder::new().name(name.into());
        let mut file = fs::File::create("journal.txt").unwrap();
        named("writer").spawn(move || loop {
            let entries = JOURNAL.lock().unwrap();
            sync_for_a_while(&mut file);
            drop(entries);
            thread::sleep(Duration::from_millis(3));
        }).unwrap();
        named("reader").spawn(|| loop {
            *JOURNAL.lock().unwrap() += 1;
            thread::sleep(Duration::from_millis(1));
        }).unwrap();
    } else if arguments[1] == "turns" {
        let shared = Arc::new(Mutex::new(receiver));
        for _ in 0..4 {
            let queue = Arc::clone(&shared);
            thread::spawn(move || while queue.lock().unwrap().recv().is_ok() {});
        }
    } else if arguments[1] == "busy" {
        let shared = Arc::new(Mutex::new(receiver));
        for _ in 0..4 {
            let queue = Arc::clone(&shared);
            thread::spawn(move || loop {
                queue.lock().unwrap().recv().unwrap();
                thread::sleep(JOB);
            });
        }
        thread::spawn(move || send_jobs(vec![sender], 3.0));
    } else if arguments[1] == "own" {
        let (senders, receivers): (Vec<_>, Vec<_>) = (0..3).map(|_| mpsc::channel()).unzip();
        for jobs in receivers {
            thread::spawn(move || {
                while jobs.recv().is_ok() {
                    let _entries = JOURNAL.lock().unwrap();
                    thread::sleep(JOB);
                }
            });
        }
        thread::spawn(move || send_jobs(senders, 0.85));
    } else if arguments[1] == "beside" {
        thread::spawn(move || while receiver.recv().is_ok() {});
        for _ in 0..3 {
            thread::spawn(|| loop {
                let _entries = JOURNAL.lock().unwrap();
                thread::sleep(Duration::from_millis(20));
            });
        }
    } else {
        thread::spawn(move || receiver.iter().sum::<u32>());
        for _ in 0..3 {
            thread::spawn(|| drop(HAS_JOBS.wait_while(JOBS.lock().unwrap(), |jobs| *jobs == 0)));
        }
    }
    thread::sleep(Duration::from_millis(arguments[2].parse().unwrap()));
}
