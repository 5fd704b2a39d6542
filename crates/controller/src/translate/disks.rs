//! Disks of the in-tree volume plugins, named in a pod or in a PersistentVolume.

use k8s_openapi::api::core::v1::{PersistentVolumeSpec, Volume};
use kerf_placement::constraints::{Device, Disk};

use super::Translator;

/// An in-tree plugin. Its disks are counted under the CSI driver that replaced it, so that one count
/// serves before and after a node has migrated.
pub(super) struct Plugin {
    pub provisioner: &'static str,
    pub driver: &'static str,
    /// The resource under which a node that has not migrated gives its limit.
    pub limit: Option<&'static str>,
}

const EBS: Plugin = Plugin {
    provisioner: "kubernetes.io/aws-ebs",
    driver: "ebs.csi.aws.com",
    limit: Some("attachable-volumes-aws-ebs"),
};
const GCE: Plugin = Plugin {
    provisioner: "kubernetes.io/gce-pd",
    driver: "pd.csi.storage.gke.io",
    limit: Some("attachable-volumes-gce-pd"),
};
const AZURE: Plugin = Plugin {
    provisioner: "kubernetes.io/azure-disk",
    driver: "disk.csi.azure.com",
    limit: Some("attachable-volumes-azure-disk"),
};
const CINDER: Plugin = Plugin {
    provisioner: "kubernetes.io/cinder",
    driver: "cinder.csi.openstack.org",
    limit: Some("attachable-volumes-cinder"),
};
const PORTWORX: Plugin = Plugin {
    provisioner: "kubernetes.io/portworx-volume",
    driver: "pxd.portworx.com",
    limit: None,
};

pub(super) const IN_TREE: [Plugin; 5] = [EBS, GCE, AZURE, CINDER, PORTWORX];

/// The driver and handle of an in-tree disk. Pods and PersistentVolumes give these fields the same
/// names in different types.
macro_rules! in_tree_disk {
    ($source:expr) => {
        None.or($source.aws_elastic_block_store.as_ref().map(|d| (EBS.driver, &d.volume_id)))
            .or($source.gce_persistent_disk.as_ref().map(|d| (GCE.driver, &d.pd_name)))
            .or($source.azure_disk.as_ref().map(|d| (AZURE.driver, &d.disk_uri)))
            .or($source.cinder.as_ref().map(|d| (CINDER.driver, &d.volume_id)))
            .or($source.portworx_volume.as_ref().map(|d| (PORTWORX.driver, &d.volume_id)))
    };
}

impl Translator {
    pub(super) fn device_of(&mut self, spec: &PersistentVolumeSpec) -> Option<Device> {
        let csi = spec.csi.as_ref().map(|csi| (csi.driver.as_str(), &csi.volume_handle));
        csi.or(in_tree_disk!(spec)).map(|(driver, handle)| self.device(driver, handle))
    }

    /// The disk behind one of a pod's volumes, under each name by which another pod could collide.
    pub(super) fn disks(&mut self, volume: &Volume) -> Vec<Disk> {
        let device = in_tree_disk!(volume).map(|(driver, handle)| self.device(driver, handle));
        let (ids, read_only) = if let Some(disk) = &volume.aws_elastic_block_store {
            (vec![format!("the EBS volume {}", disk.volume_id)], Some(false))
        } else if let Some(disk) = &volume.gce_persistent_disk {
            (vec![format!("the GCE disk {}", disk.pd_name)], disk.read_only)
        } else if let Some(disk) = &volume.iscsi {
            (vec![format!("the iSCSI target {}", disk.iqn)], disk.read_only)
        } else if let Some(disk) = &volume.rbd {
            let (pool, image) = (disk.pool.as_deref().unwrap_or("rbd"), &disk.image);
            let at = |monitor| format!("the RBD image {pool}/{image} at {monitor}");
            (disk.monitors.iter().map(at).collect(), disk.read_only)
        } else {
            (device.iter().map(|device| device.handle.to_string()).collect(), Some(true))
        };
        let shareable = read_only.unwrap_or(false);
        ids.iter().map(|id| Disk { id: self.name(id), shareable, device: device.clone() }).collect()
    }

    fn device(&mut self, driver: &str, handle: &str) -> Device {
        Device { driver: self.name(driver), handle: self.name(handle) }
    }
}
