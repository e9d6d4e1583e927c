// An AXI4 memory for simulation, which checks its master's side of the protocol and its region.
//
// With no stalls and a latency of 32 it is the reference memory: one bus word a cycle, reads and
// writes together. A write takes effect only as it is answered, so a read that is too early shows.
module bt_axi_memory #(
  parameter int unsigned BusBytes = 8,
  parameter int unsigned AddrBits = 20  // higher bits of an address are ignored
) (
  input  logic                  aclk,
  input  logic                  aresetn,
  input  logic [31:0]           base,           // the region that may be touched
  input  logic [31:0]           size,
  input  logic [31:0]           read_latency,   // from an address to its first word; at least 2
  input  logic [31:0]           write_latency,  // from a burst's last word to its answer
  input  logic [7:0]            stall_chance,   // in 256, for each channel in each cycle
  input  logic [31:0]           failing_read,   // the word, counted from 1 since reset, that gets SLVERR
  input  logic [31:0]           failing_write,  // likewise the burst
  output logic [31:0]           words_read,
  output logic [31:0]           bursts_written,
  output logic                  busy,           // something is outstanding
  input  logic                  m_axi_awvalid,
  output logic                  m_axi_awready,
  input  logic                  m_axi_awid,
  input  logic [31:0]           m_axi_awaddr,
  input  logic [7:0]            m_axi_awlen,
  input  logic [2:0]            m_axi_awsize,
  input  logic [1:0]            m_axi_awburst,
  input  logic                  m_axi_awlock,
  input  logic [3:0]            m_axi_awcache,
  input  logic [2:0]            m_axi_awprot,
  input  logic                  m_axi_wvalid,
  output logic                  m_axi_wready,
  input  logic [8*BusBytes-1:0] m_axi_wdata,
  input  logic [BusBytes-1:0]   m_axi_wstrb,
  input  logic                  m_axi_wlast,
  output logic                  m_axi_bvalid,
  input  logic                  m_axi_bready,
  output logic                  m_axi_bid,
  output logic [1:0]            m_axi_bresp,
  input  logic                  m_axi_arvalid,
  output logic                  m_axi_arready,
  input  logic                  m_axi_arid,
  input  logic [31:0]           m_axi_araddr,
  input  logic [7:0]            m_axi_arlen,
  input  logic [2:0]            m_axi_arsize,
  input  logic [1:0]            m_axi_arburst,
  input  logic                  m_axi_arlock,
  input  logic [3:0]            m_axi_arcache,
  input  logic [2:0]            m_axi_arprot,
  output logic                  m_axi_rvalid,
  input  logic                  m_axi_rready,
  output logic                  m_axi_rid,
  output logic [8*BusBytes-1:0] m_axi_rdata,
  output logic [1:0]            m_axi_rresp,
  output logic                  m_axi_rlast
);
  localparam int unsigned Queue = 256;

  typedef logic [7:0] index_t;
  typedef logic [AddrBits-1:0] address_t;

  logic [7:0] bytes[2**AddrBits] /*verilator public_flat_rw*/;

  // Each queue is a ring, with a pointer for its writer and one for its reader.
  address_t              read_addresses[Queue], write_addresses[Queue];
  logic [7:0]            read_lengths[Queue], write_lengths[Queue], read_beat, write_beat;
  logic [31:0]           read_times[Queue], word_times[Queue], now, noise;
  logic [8*BusBytes-1:0] words[Queue];
  logic [BusBytes-1:0]   strobes[Queue];
  logic                  lasts[Queue];
  index_t                reads_in, reads_out, writes_in, writes_out, words_in, words_out;
  logic [4:0]            moves;

  assign m_axi_rid     = '0;
  assign m_axi_bid     = '0;
  assign m_axi_arready = moves[0] && index_t'(reads_in + 1'b1) != reads_out;
  assign m_axi_awready = moves[1] && index_t'(writes_in + 1'b1) != writes_out;
  assign m_axi_wready  = moves[2] && index_t'(words_in + 1'b1) != words_out;
  assign busy          = reads_in != reads_out || writes_in != writes_out || words_in != words_out
                      || m_axi_rvalid || m_axi_bvalid || m_axi_arvalid || m_axi_awvalid || m_axi_wvalid;

  task automatic check_burst(string kind, logic [31:0] address, logic [7:0] length, logic [4:0] form);
    longint first = longint'(address), past = first + (longint'(length) + 1) * longint'(BusBytes);
    assert (form == {3'($clog2(BusBytes)), 2'b01} && address % BusBytes == 0)
      else $error("made a %0s burst that is not of whole, incrementing bus words", kind);
    assert (first >> 12 == (past - 1) >> 12)
      else $error("made a %0s burst at 0x%h that crosses a 4 KB boundary", kind, address);
    assert (address >= base && past <= longint'(base) + longint'(size))
      else $error("made a %0s burst at 0x%h, outside its region", kind, address);
  endtask

  always @(posedge aclk) begin
    now   <= now + 1;
    moves <= '1;
    if (stall_chance != '0) begin
      noise <= $urandom;
      for (int n = 0; n < 5; n++) moves[n] <= noise[6*n+:8] >= stall_chance;
    end

    if (m_axi_arvalid && m_axi_arready) begin
      check_burst("read", m_axi_araddr, m_axi_arlen, {m_axi_arsize, m_axi_arburst});
      read_addresses[reads_in] <= address_t'(m_axi_araddr);
      read_lengths[reads_in]   <= m_axi_arlen;
      read_times[reads_in]     <= now + read_latency - 1;
      reads_in                 <= reads_in + 1'b1;
    end
    if (m_axi_rready) m_axi_rvalid <= 1'b0;
    if (reads_in != reads_out && now >= read_times[reads_out] && moves[3]
        && (!m_axi_rvalid || m_axi_rready) && !(m_axi_wvalid && m_axi_wready)) begin
      for (int n = 0; n < BusBytes; n++) begin
        m_axi_rdata[8*n+:8] <= bytes[read_addresses[reads_out] + address_t'(read_beat * BusBytes + n)];
      end
      m_axi_rvalid <= 1'b1;
      m_axi_rlast  <= read_beat == read_lengths[reads_out];
      m_axi_rresp  <= {words_read + 1 == failing_read, 1'b0};
      words_read   <= words_read + 1;
      read_beat    <= read_beat == read_lengths[reads_out] ? '0 : read_beat + 1'b1;
      if (read_beat == read_lengths[reads_out]) reads_out <= reads_out + 1'b1;
    end

    if (m_axi_awvalid && m_axi_awready) begin
      check_burst("write", m_axi_awaddr, m_axi_awlen, {m_axi_awsize, m_axi_awburst});
      write_addresses[writes_in] <= address_t'(m_axi_awaddr);
      write_lengths[writes_in]   <= m_axi_awlen;
      writes_in                  <= writes_in + 1'b1;
    end
    if (m_axi_wvalid && m_axi_wready) begin
      words[words_in]      <= m_axi_wdata;
      strobes[words_in]    <= m_axi_wstrb;
      lasts[words_in]      <= m_axi_wlast;
      word_times[words_in] <= now + write_latency - 1;
      words_in             <= words_in + 1'b1;
    end
    if (m_axi_bready) m_axi_bvalid <= 1'b0;
    if (writes_in != writes_out && words_in != words_out && now >= word_times[words_out] && moves[4]
        && (!m_axi_bvalid || m_axi_bready)) begin
      for (int n = 0; n < BusBytes; n++) begin
        if (strobes[words_out][n]) begin
          bytes[write_addresses[writes_out] + address_t'(write_beat * BusBytes + n)] <= words[words_out][8*n+:8];
        end
      end
      assert (!aresetn || lasts[words_out] == (write_beat == write_lengths[writes_out]))
        else $error("set m_axi_wlast on another word than the last of its burst");
      words_out  <= words_out + 1'b1;
      write_beat <= lasts[words_out] ? '0 : write_beat + 1'b1;
      if (lasts[words_out]) begin
        m_axi_bvalid   <= 1'b1;
        m_axi_bresp    <= {bursts_written + 1 == failing_write, 1'b0};
        bursts_written <= bursts_written + 1;
        writes_out     <= writes_out + 1'b1;
      end
    end

    if (!aresetn) begin
      {reads_in, reads_out, writes_in, writes_out, words_in, words_out, read_beat, write_beat} <= '0;
      {now, noise, words_read, bursts_written, m_axi_rvalid, m_axi_bvalid} <= '0;
    end
  end

  // What is offered must hold until it is taken.
  logic [52:0]         read_address, write_address, read_address_q, write_address_q;
  logic [9*BusBytes:0] word_q;
  logic [2:0]          stalled_q;

  assign read_address  = {
    m_axi_araddr, m_axi_arlen, m_axi_arsize, m_axi_arburst, m_axi_arcache, m_axi_arprot, m_axi_arlock | m_axi_arid
  };
  assign write_address = {
    m_axi_awaddr, m_axi_awlen, m_axi_awsize, m_axi_awburst, m_axi_awcache, m_axi_awprot, m_axi_awlock | m_axi_awid
  };

  always @(posedge aclk) begin
    stalled_q       <= {m_axi_wvalid, m_axi_awvalid, m_axi_arvalid} & ~{m_axi_wready, m_axi_awready, m_axi_arready};
    read_address_q  <= read_address;
    write_address_q <= write_address;
    word_q          <= {m_axi_wdata, m_axi_wstrb, m_axi_wlast};
    if (!aresetn) stalled_q <= '0;
    else begin
      assert (!stalled_q[0] || (m_axi_arvalid && read_address === read_address_q))
        else $error("changed the read address channel during a stall");
      assert (!stalled_q[1] || (m_axi_awvalid && write_address === write_address_q))
        else $error("changed the write address channel during a stall");
      assert (!stalled_q[2] || (m_axi_wvalid && {m_axi_wdata, m_axi_wstrb, m_axi_wlast} === word_q))
        else $error("changed the write data channel during a stall");
    end
  end
endmodule
