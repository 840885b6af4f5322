"""The volumes of a random cluster.

No two volumes, and no two claims, have one size: kube-scheduler breaks such ties by chance.
"""

from pyroclast.api import storage

ZONE = "topology.kubernetes.io/zone"
_OLD_ZONE = "failure-domain.beta.kubernetes.io/zone"
_EBS = "ebs.csi.aws.com"


class Storage:
    def __init__(self, cluster):
        self.cluster, self.dice, self.add = cluster, cluster.dice, cluster.add
        self.driver = f"{cluster.name}.example.com"
        self.namespace = cluster.namespaces[0]
        self._serial = 0
        self._classes()
        self._drivers()
        for _ in range(self.dice.randint(2, 6)):
            self._spare_volume()
        self.bound = [self._bound_claim() for _ in range(5)]
        self.waiting = [self._claim(self._waiting_spec()) for _ in range(4)]
        self.others = [self._selected_claim(), self._reserved_claim(), self._unusable_claim()]
        for node in self.dice.some(cluster.nodes, 0, 2):
            source = {"persistentVolumeName": self._volume(self._csi())["metadata"]["name"]}
            spec = {"attacher": self.driver, "nodeName": node, "source": source}
            self.add(storage.VOLUME_ATTACHMENTS, {"metadata": {"name": node}, "spec": spec})

    def mount_in_resident(self, pod):
        dice, sources = self.dice, []
        if pod["metadata"]["namespace"] == self.namespace and dice.chance(0.6):
            sources += map(_from_claim, dice.some(self.bound))
        if dice.chance(0.3):
            sources.append(self._disk())
        _mount(pod, sources)

    def mount_in_probe(self, entry):
        dice, pod = self.dice, entry.body
        pod["metadata"]["namespace"] = self.namespace
        pools = dice.choices((self.bound, self.waiting, self.others), (4, 4, 2), k=2)
        claims = dict.fromkeys(dice.choice(pool) for pool in pools[: dice.choice((1, 1, 2))])
        sources = [*map(_from_claim, claims)] if dice.chance(0.75) else []
        if not sources and dice.chance(0.6):
            sources.append(self._disk())
        elif not sources:
            spec = self._waiting_spec()
            sources.append({"ephemeral": {"volumeClaimTemplate": {"spec": spec}}})
            metadata = {"namespace": self.namespace, "name": f"{pod['metadata']['name']}-v0"}
            if dice.chance(0.7):
                entry.owned_claims.append({"metadata": metadata, "spec": spec})
            elif dice.chance(0.5):
                self.add(storage.VOLUME_CLAIMS, {"metadata": metadata, "spec": spec})
        _mount(pod, sources)

    def _name(self, kind):
        self._serial += 1
        return f"{self.cluster.name}-{kind}-{self._serial}"

    def _class(self, kind):
        return f"{self.cluster.name}-{kind}"

    def _size(self, *gibibytes):
        self._serial += 1
        return f"{self.dice.choice(gibibytes) * 1024 + self._serial}Mi"

    def _classes(self):
        zones = {"key": self.cluster.zone, "values": self.dice.some("xyz")}
        topologies = [{"matchLabelExpressions": [zones]}] if self.dice.chance(0.6) else []
        waits = {"volumeBindingMode": "WaitForFirstConsumer"}
        classes = {
            "static": {"provisioner": storage.NO_PROVISIONER, **waits},
            "dynamic": {"provisioner": self.driver, "allowedTopologies": topologies, **waits},
            "immediate": {"provisioner": self.driver},
        }
        for kind, body in classes.items():
            self.add(storage.STORAGE_CLASSES, {"metadata": {"name": self._class(kind)}, **body})

    def _drivers(self):
        dice = self.dice
        for node in self.cluster.nodes:
            drivers = [{"name": name, "nodeID": node} for name in (self.driver, _EBS)]
            for driver in drivers:
                driver["allocatable"] = {"count": dice.randint(0, 3)} if dice.chance(0.7) else None
            if dice.chance(0.85):
                body = {"metadata": {"name": node}, "spec": {"drivers": drivers}}
                self.add(storage.CSI_NODES, body)
        spec = {"storageCapacity": dice.chance(0.4)}
        self.add(storage.CSI_DRIVERS, {"metadata": {"name": self.driver}, "spec": spec})
        for zone in dice.some("xyz", 2, 3):
            body = {
                "metadata": {"namespace": self.namespace, "name": zone},
                "storageClassName": self._class("dynamic"),
                "nodeTopology": {"matchLabels": {self.cluster.zone: zone}},
                "capacity": dice.choice(("3Gi", "100Gi")),
                "maximumVolumeSize": dice.choice((None, "3Gi")),
            }
            self.add(storage.STORAGE_CAPACITIES, body)

    def _csi(self):
        return {"csi": {"driver": self.driver, "volumeHandle": self._name("handle")}}

    def _disk(self):
        dice = self.dice
        reads = {"readOnly": dice.chance(0.5)}
        target = {"targetPortal": "127.0.0.1:3260", "iqn": "iqn.2001-04.com.example:a", "lun": 0}
        disks = (
            {"iscsi": target | reads},
            {"rbd": {"monitors": dice.some(("m1", "m2", "m3")), "image": "a", **reads}},
            {"gcePersistentDisk": {"pdName": "a", **reads}},
            {"awsElasticBlockStore": {"volumeID": dice.choice(("vol-a", "vol-b")), **reads}},
        )
        return dice.choice(disks)

    def _affinity(self):
        dice, cluster = self.dice, self.cluster
        tests = (
            {"key": cluster.host, "operator": "In", "values": dice.some(cluster.nodes)},
            {"key": cluster.zone, "operator": "In", "values": dice.some("xyz")},
            {"key": "disk", "operator": "NotIn", "values": ["hdd"]},
        )
        terms = [{"matchExpressions": [test]} for test in dice.some(tests)]
        if dice.chance(0.2):
            terms = [{"matchExpressions": dice.some(tests, 2, 2)}]
        return {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}

    def _volume(self, spec, labels=None, **after):
        usual = {"capacity": {"storage": self._size(2, 5, 9)}, "accessModes": ["ReadWriteOnce"]}
        body = {"metadata": {"name": self._name("pv"), "labels": labels}, "spec": usual | spec}
        return self.add(storage.VOLUMES, body, **after).body

    def _spare_volume(self):
        dice = self.dice
        spec = self._csi() | self._affinity()
        spec["storageClassName"] = self._class(dice.choice(("static", "static", "dynamic")))
        spec["accessModes"] = dice.choice((["ReadWriteOnce"], ["ReadWriteOnce", "ReadWriteMany"]))
        spec["volumeMode"] = "Block" if dice.chance(0.1) else "Filesystem"
        if dice.chance(0.1):
            spec["claimRef"] = {"namespace": self.namespace, "name": "somebody-else"}
        status = {"phase": "Available" if dice.chance(0.9) else "Released"}
        labels = {"speed": dice.choice(("fast", "slow"))}
        self._volume(spec, labels, status=status, deleted=dice.chance(0.08))

    def _waiting_spec(self, kind=None):
        dice = self.dice
        return {
            "storageClassName": self._class(kind or dice.choice(("static", "dynamic"))),
            "accessModes": ["ReadWriteMany" if dice.chance(0.2) else "ReadWriteOnce"],
            "resources": {"requests": {"storage": self._size(1, 1, 4)}},
            "selector": {"matchLabels": {"speed": "fast"}} if dice.chance(0.2) else None,
        }

    def _claim(self, spec, annotations=None, **after):
        name = self._name("claim")
        metadata = {"namespace": self.namespace, "name": name, "annotations": annotations}
        self.add(storage.VOLUME_CLAIMS, {"metadata": metadata, "spec": spec}, **after)
        return name

    def _bound_claim(self, **after):
        dice = self.dice
        in_tree = {"awsElasticBlockStore": {"volumeID": f"vol-{self._name('disk')}"}}
        spec = in_tree if dice.chance(0.15) else self._csi()
        spec |= self._affinity() if dice.chance(0.4) else {}
        zones = {dice.choice((ZONE, _OLD_ZONE)): dice.choice(("u", "v", "u__w"))}
        volume = self._volume(spec, zones if dice.chance(0.3) else None)
        claim = self._waiting_spec("immediate") | {"volumeName": volume["metadata"]["name"]}
        claim["accessModes"] = ["ReadWriteOncePod" if dice.chance(0.2) else "ReadWriteOnce"]
        return self._claim(claim, {storage.BIND_COMPLETED: "yes"}, **after)

    def _selected_claim(self):
        selected = {storage.SELECTED_NODE: self.dice.choice(self.cluster.nodes)}
        return self._claim(self._waiting_spec("dynamic"), selected)

    def _reserved_claim(self):
        name = self._claim(self._waiting_spec("static"))
        spec = self._csi() | self._affinity() | {"storageClassName": self._class("static")}
        self._volume(spec | {"claimRef": {"namespace": self.namespace, "name": name}})
        return name

    def _unusable_claim(self):
        nowhere = self._waiting_spec() | {"volumeName": "nowhere"}
        ways = (
            lambda: "missing",
            lambda: self._bound_claim(deleted=True),
            lambda: self._bound_claim(status={"phase": "Lost"}),
            lambda: self._claim(self._waiting_spec("immediate")),
            lambda: self._claim(self._waiting_spec("unknown")),
            lambda: self._claim(nowhere),
            lambda: self._claim(nowhere, {storage.BIND_COMPLETED: "yes"}),
        )
        return self.dice.choice(ways)()


def _from_claim(name):
    return {"persistentVolumeClaim": {"claimName": name}}


def _mount(pod, sources):
    pod["spec"]["volumes"] = [{"name": f"v{index}", **each} for index, each in enumerate(sources)]
