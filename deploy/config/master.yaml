# The flags of `puku master`, which its --help lists, without their dashes.
# After a change:  sudo -u puku puku master --config /etc/puku/master.yaml --check

dir: /var/lib/puku/master

# As it is, the master serves only this machine. For a cluster of several:
#listen: 0.0.0.0:7051
#advertise: db1
#masters: [db1, db2, db3]
#tls: /etc/puku/tls

# The web pages, metrics and the Iceberg REST catalog.
#http: 0.0.0.0:8051

#lake: s3://warehouse/puku

# For a cluster with fewer than three tablet servers.
#default-replicas: 1
