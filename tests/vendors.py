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


def write_neuroscan(path, data, labels, sfreq, width=2, claimed=None, block=1, events=()):
    """`block` is how many samples of a channel lie in a row. An event is a sample, a stimulus and a byte of flags."""
    header = bytearray(900 + 75 * len(labels))
    blocks = np.round(data / STEP).astype(f"<i{width}").reshape(len(data), -1, block)
    samples = blocks.swapaxes(0, 1).tobytes()
    header[:11], header[225:233], header[235:243] = b"Version 3.0", b"01/02/20", b"10:00:00"
    fields = [(370, "H", len(labels)), (376, "H", sfreq), (864, "i", data.shape[1] if claimed is None else claimed)]
    fields += [(886, "i", len(header) + len(samples)), (894, "i", block * width if block > 1 else 1)]
    for number, label in enumerate(labels):
        at = 900 + 75 * number
        fields += [(at, "10s", label.encode()), (at + 59, "f", 204.8), (at + 71, "f", STEP)]
        fields += [(at + 19, "f", np.cos(number)), (at + 23, "f", np.sin(number))]
    for offset, kind, value in fields:
        struct.pack_into(f"<{kind}", header, offset, value)
    table = b"".join(
        struct.pack("<HxBI11x", stimulus, flags, len(header) + (sample + 1) * len(data) * width)
        for sample, stimulus, flags in events
    )
    path.write_bytes(header + samples + struct.pack("<Bll", 2, len(table), 0) + table)
    return path


def write_ant(path, data, labels, sfreq):
    from antio.libeep import pyeep

    channels = pyeep.create_channel_info()
    for label in labels:
        pyeep.add_channel(channels, label, "ref", "uV")
    handle = pyeep.write_cnt(str(path), sfreq, channels, 0)
    pyeep.add_samples(handle, data.ravel("F").tolist(), len(labels))
    pyeep.close(handle)
    return path


def write_bci2000(path, data, labels, sfreq, gain=str(STEP), codes=0):
    """The counts have an offset, and the state after each sample holds its stimulus code."""
    n = len(labels)
    text = (
        "[ State Vector Definition ]\r\nStimulusCode 16 0 0 0\r\n[ Parameter Definition ]\r\n"
        f"Source:Signal%20Properties int SamplingRate= {sfreq}Hz 256Hz 1 % // sample rate\r\n"
        f"Source:Signal%20Properties list ChannelNames= {n} {' '.join(labels)} // names\r\n"
        f"Source:Signal%20Properties floatlist SourceChOffset= {n} {'1000 ' * n}0 % % // in A/D units\r\n"
        f"Source:Signal%20Properties floatlist SourceChGain= {n} {f'{gain} ' * n}0.003 % % // to muV\r\n\r\n"
    )
    first = "BCI2000V= 1.1 HeaderLen= {:6} " + f"SourceCh= {n} StatevectorLen= 2 DataFormat= int16\r\n"
    frames = np.vstack([data + 1000 * STEP, np.broadcast_to(codes, data.shape[1]) * STEP])
    path.write_bytes((first.format(len(first.format(0) + text)) + text).encode() + counts(frames, "<i2"))
    return path


def write_nedf(path, data, labels, sfreq):
    names = "".join(f"<Channel{number}>{label}</Channel{number}>" for number, label in enumerate(labels, 1))
    header = (
        "<nedf><NEDFversion>1.4</NEDFversion><NumberOfChannelsOfAccelerometer>3</NumberOfChannelsOfAccelerometer>"
        f"<EEGSettings><TotalNumberOfChannels>{len(labels)}</TotalNumberOfChannels>"
        f"<EEGSamplingRate>{sfreq}</EEGSamplingRate><NumberOfRecordsOfEEG>{data.shape[1]}</NumberOfRecordsOfEEG>"
        f"<EEGMontage>{names}</EEGMontage></EEGSettings></nedf>"
    )
    values = np.round(data.T * 1e-6 * 6 * 8388607 / 2.4).astype(">i4", order="C")
    frames = [frame.tobytes() + bytes(4) for frame in values.view("u1").reshape(*values.shape, 4)[..., 1:]]
    blocks = (bytes(6) + b"".join(frames[start : start + 5]) for start in range(0, len(frames), 5))
    path.write_bytes(header.encode().ljust(10240, b"\0") + b"".join(blocks))
    return path


def write_nexstim(path, data, lines):
    """Sixty electrodes at 1,450 Hz, after three trigger lines, given in counts, and the EOG."""
    rows = np.vstack([lines, np.zeros(data.shape[1]), data * 65535 / 5000])
    path.write_bytes(rows.round().astype("<i2").tobytes("F"))
    return path


def write_mef(path, data, labels, sfreq, pause=0):
    """The second half is a segment of its own, which starts `pause` seconds after the end of the first."""
    from pymef.mef_session import MefSession

    session = MefSession(str(path), "", read_metadata=False, new_session=True)
    half = data.shape[1] // 2
    span = round(half / sfreq * 1e6)
    for label, row in zip(labels, np.round(data / STEP).astype("i4", order="C"), strict=True):
        for segment, samples in enumerate((row[:half], row[half:])):
            start = 1_577_959_200_000_000 + segment * (span + pause * 10**6)
            signal = {"sampling_frequency": float(sfreq), "units_conversion_factor": STEP, "units_description": "uV"}
            signal |= {"start_sample": segment * half}
            times = {"recording_time_offset": 0, "GMT_offset": 0}
            session.write_mef_ts_segment_metadata(label, segment, "", "", start, start + span, signal, times)
            session.write_mef_ts_segment_data(label, segment, "", "", sfreq, samples)
    return path


def write_protected_brainvision(path, data, labels, sfreq):
    """The data file has one more channel than the header lists."""
    path.with_suffix(".eeg").write_bytes(counts(np.vstack([data, data[:1]]), "<i2"))
    path.with_suffix(".amrk").write_text(
        "Brain Vision Data Exchange Marker File, Version 1.0\n[Marker Infos]\nMk1=New Segment,,1,1,0\n"
    )
    channels = "".join(f"Ch{number}={label},,{STEP},uV\n" for number, label in enumerate(labels, 1))
    path.write_text(
        "Brain Vision Data Exchange Header File Version 1.0\n[Common Infos]\n"
        f"DataFile={path.stem}.eeg\nMarkerFile={path.stem}.amrk\nDataFormat=BINARY\nDataOrientation=MULTIPLEXED\n"
        f"NumberOfChannels={len(labels)}\nSamplingInterval={1e6 / sfreq}\n"
        f"[Binary Infos]\nBinaryFormat=INT_16\n[Channel Infos]\n{channels}"
    )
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


def write_curry_7(path, data, labels, sfreq):
    """The same content, with the labels in a file of their own."""
    newer = write_curry(path.with_suffix(".cdt"), data, labels, sfreq)
    settings, end, lists = newer.with_suffix(".cdt.dpa").read_text().partition("DEVICE_PARAMETERS END\n")
    newer.with_suffix(".cdt.dpa").unlink()
    newer.rename(path.with_suffix(".dat"))
    path.with_suffix(".rs3").write_text(lists)
    path.write_text(settings.replace("804", "702") + end)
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
    ".dap": write_curry_7,
    ".dat": write_bci2000,
    ".nedf": write_nedf,
    ".mefd": write_mef,
    ".ahdr": write_protected_brainvision,
    ".mat": write_mat,
    ".npz": write_npz,
    **dict.fromkeys((".csv", ".tsv", ".txt", ".gz", ".bz2", ".xz", ".zip"), write_table),
}
