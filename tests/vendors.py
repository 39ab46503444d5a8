"""The least that makes a file in each maker's format. All take microvolts, channels by time."""

import struct
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import scipy.io

STEP = 0.02


def counts(data, dtype):
    return np.round(data / STEP).astype(dtype).tobytes("F")


def write_persyst(path, data, labels, sfreq):
    path.with_suffix(".dat").write_bytes(counts(data, "<i4"))
    channels = "".join(f"{label}={number + 1}\n" for number, label in enumerate(labels))
    path.write_text(
        f"[FileInfo]\nFile={path.stem}.dat\nFileType=Interleaved\nSamplingRate={sfreq}\nHeaderLength=0\n"
        f"Calibration={STEP}\nWaveformCount={len(labels)}\nDataType=7\n[Patient]\nSex=m\nHand=r\n"
        f"BirthDate=19-NOV-199\nTestDate=2020.01.02\nTestTime=10:00:00\n[ChannelMap]\n{channels}"
    )
    return path


def write_nicolet(path, data, labels, sfreq):
    path.write_bytes(counts(data, "<i2"))
    path.with_suffix(".head").write_text(
        f"elec_names=[{','.join(labels)}]\nconversion_factor={STEP}\nnum_channels={len(labels)}\n"
        f"num_samples={data.shape[1]}\nsample_freq={sfreq}\nstart_ts=2020-01-02 10:00:00.000\n"
    )
    return path


def write_neuroscan(path, data, labels, sfreq):
    header, samples = bytearray(900 + 75 * len(labels)), counts(data, "<i2")
    header[:11], header[225:233], header[235:243] = b"Version 3.0", b"01/02/20", b"10:00:00"
    fields = [(370, "H", len(labels)), (376, "H", sfreq), (864, "i", data.shape[1]), (894, "i", 1)]
    fields.append((886, "i", len(header) + len(samples)))
    for number, label in enumerate(labels):
        at = 900 + 75 * number
        fields += [(at, "10s", label.encode()), (at + 59, "f", 204.8), (at + 71, "f", STEP)]
        fields += [(at + 19, "f", np.cos(number)), (at + 23, "f", np.sin(number))]
    for offset, kind, value in fields:
        struct.pack_into(f"<{kind}", header, offset, value)
    path.write_bytes(header + samples + struct.pack("<Bll", 2, 0, 0))
    return path


def write_gdf(path, data, labels, sfreq):
    n, seconds = len(labels), data.shape[1] // sfreq
    fixed = b"GDF 1.25" + b"X X".ljust(80) + b" " * 80 + b"2020010210000000"
    fixed += struct.pack("<q44xqIII", 256 * (n + 1), seconds, 1, 1, n)
    names = b"".join(label.encode().ljust(16) for label in labels) + b" " * 80 * n + b"uV".ljust(8) * n
    ranges = np.repeat([-3e4 * STEP, 3e4 * STEP], n).tobytes() + np.repeat([-30000, 30000], n).astype("<i8").tobytes()
    sizes = b" " * 80 * n + np.repeat([sfreq, 3], n).astype("<i4").tobytes() + bytes(32 * n)
    records = np.round(data / STEP).astype("<i2").reshape(n, seconds, sfreq).swapaxes(0, 1).tobytes()
    path.write_bytes(fixed + names + ranges + sizes + records + b"\1" + sfreq.to_bytes(3, "little") + bytes(4))
    return path


def write_curry(path, data, labels, sfreq):
    path.write_bytes(data.astype("<f4").tobytes("F"))
    settings = {"FileVersion": 804, "NumSamples": data.shape[1], "NumChannels": len(labels), "NumTrials": 1}
    settings |= {"SampleFreqHz": sfreq, "TriggerOffsetUsec": 0, "DataFormat": 6, "DataSampOrder": "SAMP"}
    settings |= {"SampleTimeUsec": 1e6 / sfreq, "DataByteOrder": "INTEL", "AmplifierInfo": ""}
    settings |= {f"Start{part}": 1 for part in ("Year", "Month", "Day", "Hour", "Min", "Sec", "Millisec")}
    lists = {"LABELS": labels, "SENSORS": [f"{n}\t{n}\t50" for n in range(len(labels))]}
    path.with_suffix(".cdt.dpa").write_text(
        "".join(f"{name} = {value}\n" for name, value in settings.items())
        + f"DEVICE_PARAMETERS START\nDataUnit = uV\nNumChanThisGroup = {len(labels)}\nDEVICE_PARAMETERS END\n"
        + "".join(
            f"\n{name} START\n{name} END\n{name} START_LIST\n" + "\n".join(rows) + f"\n{name} END_LIST\n"
            for name, rows in lists.items()
        )
    )
    return path


def write_egi_raw(path, data, sfreq):
    header = struct.pack(">i6hi5hih", 4, 2020, 1, 2, 10, 0, 0, 0, sfreq, len(data), 1, 0, 0, data.shape[1], 0)
    path.write_bytes(header + data.astype(">f4").tobytes("F"))
    return path


def write_mff(path, data, sfreq):
    """A 32-electrode net with its vertex."""
    import mffpy.writer

    writer, samples = mffpy.writer.Writer(str(path)), mffpy.writer.BinWriter(sfreq)
    writer.addxml("fileInfo", recordTime=datetime(2020, 1, 2, 10, 0, 0, 1000, UTC))
    writer.add_coordinates_and_sensor_layout("HydroCel GSN 32 1.0")
    samples.add_block(data.astype(np.float32))
    writer.addbin(samples)
    writer.write()
    return path


def write_table(path, data, labels, sfreq):
    table = pd.DataFrame(data.T, np.arange(data.shape[1]) / sfreq, list(labels))
    table.to_csv(path, sep="," if ".csv" in path.name else "\t", index_label="time", float_format="%.7g")
    return path


def write_mat(path, data, labels, sfreq):
    scipy.io.savemat(path, {"signal": data.T, "fs": sfreq, "labels": np.array(labels, object)})
    return path


def write_npz(path, data, labels, sfreq):
    np.savez(path, eeg=data, sfreq=sfreq, ch_names=list(labels))
    return path


WRITERS = {
    ".lay": write_persyst,
    ".data": write_nicolet,
    ".cnt": write_neuroscan,
    ".gdf": write_gdf,
    ".cdt": write_curry,
    ".mat": write_mat,
    ".npz": write_npz,
    **dict.fromkeys((".csv", ".tsv", ".txt", ".gz", ".bz2", ".xz", ".zip"), write_table),
}
