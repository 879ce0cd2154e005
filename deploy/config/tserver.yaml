# The flags of `puku tserver`, which its --help lists, without their dashes.
# After a change:  sudo -u puku puku tserver --config /etc/puku/tserver.yaml --check

# One folder for each disk. The user puku must be able to write there.
dir:
  - /var/lib/puku/tserver

# The process stays within this and a fifth more.
memory: 4G

# As it is, the server serves only this machine. For a cluster of several:
#listen: 0.0.0.0:7050
#advertise: db1
#masters: [db1, db2, db3]
#tls: /etc/puku/tls
#rack: zone-a

# Metrics, health and readiness.
#http: 0.0.0.0:8050
