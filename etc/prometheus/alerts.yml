groups:
  - name: sdproxy
    rules:
      - alert: SdproxyDown
        # Any target that has been an sdproxy within a day, whatever its job is called.
        expr: up == 0 and on (job, instance) last_over_time(sdproxy_build_info[1d])
        for: 2m
        annotations: {summary: The proxy does not answer. Run sdproxy health on its host and read its log.}
      - alert: SdproxyLostVerbs
        expr: sdproxy_listening{transport="verbs"} == 0 and max_over_time(sdproxy_listening{transport="verbs"}[1d]) == 1
        for: 2m
        annotations: {summary: The proxy no longer listens on RDMA. Run sdproxy doctor.}
      - alert: SdproxyRefusing
        expr: increase(sdproxy_connections_refused_total[5m]) > 0
        annotations: {summary: Connections are being refused. The log names the limit to raise.}
      - alert: SdproxyBudgetNearlySpent
        expr: sdproxy_budget_reserved_bytes / sdproxy_budget_limit_bytes > 0.9
        for: 5m
        annotations: {summary: Raise sdp.memory_bytes_max before connections are refused.}
      - alert: SdproxyDescriptorsNearlySpent
        expr: process_open_fds / process_max_fds > 0.9 and on (job, instance) sdproxy_build_info
        for: 5m
        annotations: {summary: The proxy is running out of descriptors. Raise its limit on open files.}
      - alert: SdproxyUpstreamErrors
        expr: sum by (job, instance) (rate(sdproxy_requests_total{code=~"50[234]"}[5m])) / sum by (job, instance) (rate(sdproxy_requests_total[5m])) > 0.05
        for: 5m
        annotations: {summary: More than one request in twenty fails upstream. The status page lists the causes.}
      - alert: SdproxyParentDown
        expr: avg_over_time(sdproxy_parent_up[5m]) < 0.5
        annotations: {summary: A parent is being passed over. The log says why. Check that parent and the way to it.}
      - alert: SdproxyLogDropping
        expr: increase(sdproxy_access_log_dropped_lines_total[5m]) > 0
        annotations: {summary: Access log lines are being lost. Free space on its disk or restart the program that reads its pipe.}
      - alert: SdproxyReloadRejected
        expr: increase(sdproxy_config_reloads_total{result="rejected"}[15m]) > 0
        annotations: {summary: The config on disk is bad and the old one is still in force. Run sdproxy check to see the mistake.}
      - alert: SdproxyDiskDown
        expr: sdproxy_cache_disk_up == 0
        for: 5m
        annotations: {summary: The disk cache stores nothing and traffic passes through. The log says why. Free space on that disk or repair it.}
      - alert: SdproxyDiskErrors
        expr: increase(sdproxy_cache_disk_errors_total[15m]) > 0
        annotations: {summary: The disk cache has met errors or damage. Run sdproxy cache verify.}
      - alert: SdproxyDiskTooSmall
        expr: increase(sdproxy_cache_disk_evictions_total[10m]) > sdproxy_cache_disk_objects
        annotations: {summary: Objects last under ten minutes on the disk. Raise cache.disk_bytes_max.}
      - alert: SdproxyCaExpiring
        expr: sdproxy_ca_expiry_timestamp_seconds - time() < 30 * 86400
        annotations: {summary: Interception stops within 30 days. Run sdproxy ca renew and reload.}
      - alert: SdproxyMemberDown
        expr: count by (job, member) (sdproxy_cluster_member_down)
        for: 10m
        annotations: {summary: This member does not answer the others. Run sdproxy cluster to see why.}
      - alert: SdproxyOriginFailing
        expr: sum by (job, host, cause) (rate(sdproxy_origin_errors_total[5m])) > 0.1
        for: 10m
        annotations: {summary: This origin keeps refusing or failing requests. Pin the jobs that need it.}
      - alert: SdproxyPinLacking
        expr: sdproxy_pins{state="lacking"} > 0
        for: 10m
        annotations: {summary: A pin is not whole on this member. Run sdproxy pin ls and pin show.}
      - alert: SdproxyNotListed
        expr: sdproxy_cluster_listed == 0
        for: 10m
        annotations: {summary: This proxy owns no stripes. Put an address that it listens on in cluster.members.}
