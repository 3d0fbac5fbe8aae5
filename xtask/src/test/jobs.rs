//! Runs the cluster tests as processes. The test harness cannot do this job: it would count each of the tests that
//! share a control plane as a thread of its own, and so start them one after another.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::sync::Mutex;
use std::thread;
use std::time::Instant;

use lab::{Kubernetes, repository};

/// The tests of one process: a single test, or all that share a control plane.
#[derive(Debug, PartialEq)]
pub struct Job {
    pub name: String,
    tests: Vec<String>,
}

impl Job {
    pub fn group(tests: impl IntoIterator<Item = String>) -> Vec<Self> {
        let mut jobs = BTreeMap::<String, Vec<String>>::new();
        for test in tests {
            let shared = test.rsplit("::").nth(1).filter(|module| module.starts_with("shared_"));
            jobs.entry(shared.unwrap_or(&test).to_owned()).or_default().push(test);
        }
        jobs.into_iter().map(|(name, tests)| Self { name, tests }).collect()
    }

    pub fn is_shared(&self) -> bool {
        self.tests.len() > 1
    }
}

pub struct Runner<'a> {
    pub binary: &'a Path,
    pub kubernetes: &'a str,
    pub show_output: bool,
}

impl Runner<'_> {
    /// Starts the jobs in their order, `at_once` at a time, and gives the tests that failed.
    pub fn run(&self, jobs: &[Job], at_once: usize) -> Vec<String> {
        let queue = Mutex::new(jobs.iter());
        let next = || queue.lock().expect("no thread panics while it holds the queue").next();
        let work = || std::iter::from_fn(next).flat_map(|job| self.run_one(job)).collect::<Vec<_>>();
        thread::scope(|scope| {
            let workers: Vec<_> = (0..at_once).map(|_| scope.spawn(work)).collect();
            workers.into_iter().flat_map(|worker| worker.join().expect("run the tests")).collect()
        })
    }

    fn run_one(&self, job: &Job) -> Vec<String> {
        let began = Instant::now();
        let mut command = Command::new(self.binary);
        command.current_dir(repository("")).env(Kubernetes::VARIABLE, self.kubernetes);
        command.args(["--exact", "--include-ignored", &format!("--test-threads={}", job.tests.len())]);
        command.args(self.show_output.then_some("--show-output")).args(&job.tests);
        let output = command.output().expect("start the tests' binary");
        let stdout = String::from_utf8_lossy(&output.stdout);

        let mut failed = job.not_passed(&stdout);
        if failed.is_empty() && !output.status.success() {
            failed.push(job.name.clone());
        }
        let results = if self.show_output || !failed.is_empty() {
            format!("{stdout}{}", String::from_utf8_lossy(&output.stderr))
        } else {
            job.tests.iter().map(|test| format!("test {test} ... ok\n")).collect()
        };
        println!("{} ({} s)", results.trim_end(), began.elapsed().as_secs());
        failed
    }
}

impl Job {
    /// A test has passed only if the harness has said so: its process may have been killed.
    fn not_passed(&self, stdout: &str) -> Vec<String> {
        let has_passed = |test: &&String| stdout.lines().any(|line| line == format!("test {test} ... ok"));
        self.tests.iter().filter(|test| !has_passed(test)).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn jobs(tests: &[&str]) -> Vec<Job> {
        Job::group(tests.iter().map(|&test| test.to_owned()))
    }

    #[test]
    fn tests_on_one_control_plane_are_one_job_whatever_their_module() {
        let jobs = jobs(&["fix::shared_a::one", "tls::shared_secret", "why::shared_a::two", "why::shared_b::three"]);
        let sizes: Vec<_> = jobs.iter().map(|job| (job.name.as_str(), job.tests.len())).collect();
        assert_eq!(sizes, [("shared_a", 2), ("shared_b", 1), ("tls::shared_secret", 1)]);
    }

    #[test]
    fn a_test_that_failed_or_never_ended_has_not_passed() {
        let job = jobs(&["a::shared_a::good", "a::shared_a::bad", "a::shared_a::killed"]).remove(0);
        let stdout = "test a::shared_a::good ... ok\ntest a::shared_a::bad ... FAILED\n";
        assert_eq!(job.not_passed(stdout), ["a::shared_a::bad", "a::shared_a::killed"]);
    }
}
