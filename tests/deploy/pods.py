"""Starts a rendered chart's pods as containers, with their commands, environments, mounts and confinement."""

import base64
import os
import re


class Pods:
    def __init__(self, engine, objects, folder):
        self._engine, self._folder, self.started = engine, folder, {}
        self._objects = {(one["kind"], one["metadata"]["name"]): one for one in objects}
        self._network = engine.networks.create("lowtide-test-chart")

    def start(self):
        for (kind, name), workload in self._objects.items():
            spec = workload.get("spec")
            if kind == "Deployment":
                self._start(name, spec["template"], {})
            for offset in range(spec["replicas"]) if kind == "StatefulSet" else ():
                index = spec["ordinals"]["start"] + offset
                self._start(f"{name}-{index}", spec["template"], {"apps.kubernetes.io/pod-index": str(index)})

    def close(self):
        for name, container in self.started.items():
            print(name, container.logs(tail=20).decode())
            container.remove(force=True, v=True)
        self._network.remove()

    def secret(self, name, key):
        return base64.b64decode(self._objects["Secret", name]["data"][key]).decode()

    def _value(self, entry, name, labels):
        source = entry.get("valueFrom", {})
        if "secretKeyRef" in source:
            return self.secret(**source["secretKeyRef"])
        fields = {"metadata.name": name} | {f"metadata.labels['{key}']": text for key, text in labels.items()}
        return fields[source["fieldRef"]["fieldPath"]] if source else entry["value"]

    def _volume(self, name, volume, group):
        """As the kubelet leaves it: root's, and open to the pod's fsGroup."""
        folder, texts, mode = self._folder / name / volume["name"], {}, 0o644
        if secret := volume.get("secret"):
            texts = {item["path"]: self.secret(secret["secretName"], item["key"]) for item in secret["items"]}
            mode = secret["defaultMode"]
        if "configMap" in volume:
            texts = self._objects["ConfigMap", volume["configMap"]["name"]]["data"]
        folder.mkdir(parents=True)
        for file, text in texts.items():
            (folder / file).write_text(text)
        for path in (folder, *folder.iterdir()):
            os.chown(path, 0, group)
            path.chmod(0o2775 if path == folder else mode)
        return folder

    def _start(self, name, template, labels):
        pod, labels = template["spec"], template["metadata"]["labels"] | labels
        [container], context = pod["containers"], pod["securityContext"]
        environment = {entry["name"]: self._value(entry, name, labels) for entry in container["env"] or ()}
        volumes = {"state": {"name": "state"}} | {volume["name"]: volume for volume in pod["volumes"]}
        binds = [
            f"{self._volume(name, volumes[mount['name']], context['fsGroup'])}:{mount['mountPath']}:"
            + ("ro" if mount.get("readOnly") else "rw")
            for mount in container["volumeMounts"]
        ]
        made = self.started[name] = self._engine.containers.create(
            container["image"],
            [re.sub(r"\$\((\w+)\)", lambda m: environment[m[1]], arg) for arg in container.get("args", ())],
            entrypoint=container.get("command"),
            environment=environment,
            volumes=binds,
            user=f"{context['runAsUser']}:{context['runAsGroup']}",
            read_only=container["securityContext"]["readOnlyRootFilesystem"],
            cap_drop=container["securityContext"]["capabilities"]["drop"],
            mem_limit=container["resources"]["limits"]["memory"].removesuffix("i"),
            restart_policy={"Name": "always"},
        )
        services = [
            service
            for (kind, service), one in self._objects.items()
            if kind == "Service" and one["spec"]["selector"].items() <= labels.items()
        ]
        self._network.connect(made, aliases=services)
        made.start()
