//! The causes that the words of an error give away. A new one needs an entry here, a case in the test below, and a
//! row in `docs/runbook.md`.

use super::failure::Failure;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cause {
    /// A regular expression. Its first group, or else all that it matches, is quoted as the evidence.
    pub(super) signs: &'static str,
    pub failure: Failure,
    /// A clause.
    pub meaning: &'static str,
    /// Whole sentences.
    pub advice: &'static str,
    pub next: NextStep,
}

/// The command to suggest.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum NextStep {
    Kubectl(&'static [&'static str]),
    ReadLogs,
    EditWorkload,
    EditReference,
}

pub const SYSTEM_PODS: NextStep = NextStep::Kubectl(&["-n", "kube-system", "get", "pods", "-o", "wide"]);

/// Of two that match at the same place, the first counts.
pub(super) static CAUSES: &[Cause] = &[
    Cause {
        signs: "Address is not allowed",
        failure: Failure::ControlPlane,
        meaning: "the control plane cannot reach pods on an overlay network",
        advice: "This happens on EKS with a network plugin other than the VPC's. Run the backend's pods with \
                 `hostNetwork: true`, on a port that is free on the nodes and open to the control plane.",
        next: NextStep::EditWorkload,
    },
    Cause {
        signs: r"proxy error from \S+ while dialing \S+ code 502",
        failure: Failure::Connection,
        meaning: "the control plane's tunnel cannot connect to the pod",
        advice: "Check that the pod listens on the Service's targetPort. If it does, check the tunnel's agent on the \
                 pod's node, and the pod network between the nodes.",
        next: SYSTEM_PODS,
    },
    Cause {
        signs: r#"No agent available|proxy error from|dialing proxy "|dial unix|(?:read|write) unix @|ssh: rejected"#,
        failure: Failure::ControlPlane,
        meaning: "the konnectivity tunnel from the control plane to the nodes is down",
        advice: "Check that the konnectivity agents run, and can connect to the konnectivity server of every API \
                 server. On k3s and RKE2 the tunnel is part of each node's agent. On a managed cluster, ask the provider.",
        next: SYSTEM_PODS,
    },
    // Go gives a proxy's refusal as its bare status text. A backend's own status never follows the URL.
    Cause {
        signs: r#"proxyconnect tcp|(?:(?:Post|Get) ["'<\[h](?:[^:]|:\S)+|reach service): (Forbidden|Bad Gateway|Service Unavailable|Gateway Time-?out|Proxy Authentication Required|Internal Server Error|Bad Request|Not Found|Method Not Allowed|Unauthorized)\b"#,
        failure: Failure::ControlPlane,
        meaning: "the API server sends its calls through an HTTP proxy, which does not pass them on",
        advice: "Add `.svc` and the Service and pod CIDRs to NO_PROXY in the environment of every kube-apiserver, and \
                 restart them.",
        next: NextStep::Kubectl(&["-n", "kube-system", "describe", "pods", "-l", "component=kube-apiserver"]),
    },
    Cause {
        signs: r"(?:dial tcp: )?lookup \S+(?: on \S+)?: (no such host|server misbehaving)",
        failure: Failure::Connection,
        meaning: "the API server cannot look the backend's host up in DNS",
        advice: "The API server does not use the cluster's DNS. For a Service, use `service` instead of `url`; \
                 otherwise correct the host.",
        next: NextStep::EditReference,
    },
    Cause {
        signs: "server gave HTTP response to HTTPS client|first record does not look like a TLS handshake",
        failure: Failure::Connection,
        meaning: "the backend's port speaks plain HTTP, and the API server calls only HTTPS",
        advice: "Point the Service's targetPort at the pods' TLS port, or give the server its certificate.",
        next: NextStep::ReadLogs,
    },
    Cause {
        signs: "remote error: tls: protocol version not supported|tls: client offered only unsupported versions",
        failure: Failure::Connection,
        meaning: "the backend and its caller have no TLS version in common",
        advice: "Let the backend accept TLS 1.2. An API server in FIPS mode may have no newer version.",
        next: NextStep::EditWorkload,
    },
    Cause {
        signs: r"bad status from \S+ (40[13])\b|the server has asked for the client to provide credentials",
        failure: Failure::Status,
        meaning: "the backend answers, but refuses the API server",
        advice: "Read its logs: it, and any sidecar or proxy before it, must let the API server in. If it serves an \
                 APIService, it must trust the API server's front-proxy certificate: check the --requestheader and \
                 --proxy-client flags, and restart its pods if that CA has changed.",
        next: NextStep::ReadLogs,
    },
    Cause {
        signs: "received invalid webhook response|expected webhook response of|couldn't get version/kind",
        failure: Failure::Status,
        meaning: "the backend's answer is no valid review",
        advice: "It must answer with the apiVersion, kind and uid of the request. Check the reference's path and review \
                 versions against this version of the backend.",
        next: NextStep::ReadLogs,
    },
    Cause {
        signs: "x509: certificate has expired or is not yet valid",
        failure: Failure::Certificate,
        meaning: "the backend's certificate or its CA has expired, or is not valid yet",
        advice: "Renew it, and restart the pods so that they load the new one.",
        next: NextStep::ReadLogs,
    },
    Cause {
        signs: "x509: certificate signed by unknown authority",
        failure: Failure::Certificate,
        meaning: "the caBundle does not hold the CA that signed the backend's certificate",
        advice: "Check the CA injector, and restart the pods that still serve an older certificate.",
        next: NextStep::EditReference,
    },
    Cause {
        signs: "x509: (?:certificate is valid for|certificate is not valid for any names|certificate relies on legacy \
                Common Name|cannot validate certificate for)",
        failure: Failure::Certificate,
        meaning: "the backend's certificate is not for the name that the API server calls",
        advice: "Issue one that has NAME.NAMESPACE.svc, or the host of the url, among its subject alternative names.",
        next: NextStep::ReadLogs,
    },
    Cause {
        signs: "x509: ",
        failure: Failure::Certificate,
        meaning: "the API server refuses the backend's certificate",
        advice: "Renew the certificate, or put its CA in the caBundle.",
        next: NextStep::ReadLogs,
    },
];

/// No words give this one away: a connection to the cluster IP fails, while each pod answers a probe.
pub static UNROUTED_CLUSTER_IP: Cause = Cause {
    signs: "",
    failure: Failure::ControlPlane,
    meaning: "the control plane has no route to the Service's cluster IP",
    advice: "The pods answer a probe, which does not pass through the cluster IP. A new Service or pod can take some \
             seconds to be routed, which `undangle wait` waits for. If it lasts, check that kube-proxy, or what \
             replaces it, runs where the API server does, or start that with --enable-aggregator-routing.",
    next: SYSTEM_PODS,
};

#[cfg(test)]
mod tests {
    use super::*;

    const POST: &str = r#"Post "https://hook.shop.svc:443/check?timeout=10s": "#;

    /// The end of an error, and words of its meaning.
    const CASES: &[(&str, &str)] = &[
        ("Address is not allowed", "overlay"),
        ("proxy error from 127.0.0.1:9345 while dialing 10.42.0.7:9443, code 502: 502 Bad Gateway", "to the pod"),
        ("proxy error from 127.0.0.1:8131 while dialing 10.42.0.7:9443, code 503: 503 Service Unavailable", "is down"),
        ("No agent available", "is down"),
        ("read unix @->/tunnel/socket: read: connection reset by peer", "is down"),
        ("Forbidden", "HTTP proxy"),
        ("proxyconnect tcp: dial tcp 10.1.1.1:3128: connect: connection refused", "HTTP proxy"),
        ("dial tcp: lookup hook.shop.svc on 10.0.0.2:53: no such host", "DNS"),
        ("http: server gave HTTP response to HTTPS client", "plain HTTP"),
        ("remote error: tls: protocol version not supported", "TLS version"),
        ("bad status from https://10.96.0.9:443/apis/shop.test/v1: 401", "refuses the API server"),
        ("received invalid webhook response: expected response.uid=\"a\"", "no valid review"),
        ("tls: failed to verify certificate: x509: certificate has expired or is not yet valid", "expired"),
        ("tls: failed to verify certificate: x509: certificate signed by unknown authority", "does not hold the CA"),
        ("x509: certificate relies on legacy Common Name field, use SANs instead", "not for the name"),
        ("x509: certificate specifies an incompatible key usage", "refuses the backend's certificate"),
    ];

    #[test]
    fn each_cause_is_told_by_its_words() {
        let mut untested = Vec::from_iter(CAUSES);
        for (end, words) in CASES {
            let (cause, _) = Cause::of(&format!("{POST}{end}")).unwrap_or_else(|| panic!("no cause for {end}"));
            assert!(cause.meaning.contains(words), "{end}: {}", cause.meaning);
            untested.retain(|other| *other != cause);
        }
        assert!(untested.is_empty(), "{untested:?}");
    }

    #[test]
    fn a_status_is_a_proxys_only_where_the_connection_failed() {
        assert_eq!(Cause::of("Post <the url>: Bad Gateway").unwrap().1, "Bad Gateway");
        assert_eq!(Cause::of_probe("Gateway Timeout").unwrap().1, "Gateway Timeout");
        assert_eq!(Cause::of_probe("status 503 Service Unavailable"), None);
        for error in ["Forbidden", "failed to call webhook: Forbidden", &format!("{POST}EOF: Forbidden")] {
            assert_eq!(Cause::of(error), None, "{error}");
        }
    }

    #[test]
    fn the_words_of_a_later_error_are_no_cause() {
        assert_eq!(Cause::of(&format!("{POST}context deadline exceeded. Later: No agent available")), None);
    }
}
